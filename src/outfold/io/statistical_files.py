"""Read SAS, Stata and SPSS files through pyreadstat."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import polars as pl

from outfold.data.raw_table import RawTable
from outfold.data.scalar_parsing import format_scalar
from outfold.exceptions import FileFormatError, MissingDependencyError
from outfold.io.dataframes import convert_months, extract_columns

STATISTICAL_FORMATS = ("sas7bdat", "xport", "dta", "sav")  # each is the suffix of a pyreadstat function
# Display formats of SAS and SPSS that mark dates, of which pyreadstat knows only some widths.
_DATE_FORMAT_PATTERN = (
    r"(?i)(?:DATE|DDMMYY|MMDDYY|YYMMDD|MONYY|YYMON|MMYY|YYMM|YYQ|WORDDAT|WEEKDAT|[EB]8601DA|MOYR|QYR)[A-Z]?[\d.]*"
)
_TIMESTAMP_FORMAT_PATTERN = r"(?i)(?:DATETIME|DATEAMPM|DTDATE|MDYAMPM|[EB]8601D[TN])[\d.]*"
_MONTHS_BY_STATA_FORMAT = {"%tm": 1, "%tq": 3, "%th": 6}  # per period; Stata counts periods from 1960


def read_statistical_file(path: Path, file_format: str, encoding: str | None) -> RawTable:
    """Read the file at `path`, whose `file_format` is in `STATISTICAL_FORMATS`. `encoding` overrides its own."""
    if not find_spec("pyreadstat"):
        raise MissingDependencyError(f"Reading {path.name} needs pyreadstat. Run: pip install 'outfold[readstat]'")
    import pyreadstat

    read_file = getattr(pyreadstat, f"read_{file_format}")
    options = {"encoding": encoding, "output_format": "polars"} | (
        {} if file_format == "xport" else {"user_missing": True}
    )
    try:
        formats = set(filter(None, read_file(path, metadataonly=True, **options)[1].original_variable_types.values()))
        frame, metadata = read_file(
            path,
            extra_date_formats=[name for name in formats if re.fullmatch(_DATE_FORMAT_PATTERN, name)],
            extra_datetime_formats=[name for name in formats if re.fullmatch(_TIMESTAMP_FORMAT_PATTERN, name)],
            **options,
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        raise FileFormatError(f"Cannot read {path}: {error}.") from None
    columns, missing_codes = extract_columns(frame), {}
    for name, series in columns.items():
        if series.dtype == pl.Object:
            columns[name] = _format_special_missing(series)
        elif month_count := _MONTHS_BY_STATA_FORMAT.get((metadata.original_variable_types[name] or "")[:3]):
            columns[name] = convert_months(series.cast(pl.Int64) * month_count - 120)
        elif ranges := metadata.missing_ranges.get(name):
            is_missing = _match_ranges(series, ranges)
            if series.dtype.is_numeric():
                missing_codes[name] = tuple(series.filter(is_missing).unique().sort())
            else:
                columns[name] = series.set(is_missing, None)
    return RawTable(columns, name=path.name, missing_codes=missing_codes)


def _format_special_missing(series: pl.Series) -> pl.Series:
    """Return numbers or dates as text, with pyreadstat's letter for each special missing value as `.a` to `.z`."""
    texts = (f".{value.lower()}" if isinstance(value, str) else format_scalar(value) for value in series.to_list())
    # A fourth decimal keeps 1.125 from being read as thousands.
    return pl.Series(texts, dtype=pl.String).str.replace(r"^(-?\d+\.\d{3})$", "${1}0")


def _match_ranges(series: pl.Series, ranges: list[dict[str, Any]]) -> pl.Series:
    conditions = (pl.first().is_between(pl.lit(bounds["lo"]), pl.lit(bounds["hi"])) for bounds in ranges)
    return series.to_frame().select(pl.any_horizontal(conditions).fill_null(False)).to_series()
