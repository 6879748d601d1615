"""Open a Parquet file with the column types that its writer meant."""

from importlib.util import find_spec
from pathlib import Path

import polars as pl


def scan_parquet_file(path: Path) -> pl.LazyFrame:
    """Open the file at `path`, with wide-range timestamps and with the order of pandas' ordered categories."""
    frame = pl.scan_parquet(path, glob=False)
    schema = dict(frame.collect_schema())
    # Polars reads INT96 as nanoseconds, which turns every date outside 1677 to 2262 into one value.
    if names := [name for name, dtype in schema.items() if _is_saturated(frame, name, dtype)]:
        schema |= {name: pl.Datetime("us", getattr(schema[name], "time_zone", None)) for name in names}
        frame = pl.scan_parquet(
            path, glob=False, schema=schema, cast_options=pl.ScanCastOptions(datetime_cast="nanosecond-downcast")
        )
    has_categories = any(isinstance(dtype, pl.Categorical) for dtype in schema.values())
    return frame.with_columns(_list_enum_casts(path, schema)) if has_categories and find_spec("pyarrow") else frame


def _is_saturated(frame: pl.LazyFrame, name: str, dtype: pl.DataType) -> bool:
    if not isinstance(dtype, pl.Datetime) or dtype.time_unit != "ns":
        return False
    return bool(frame.select(pl.selectors.by_name(name).to_physical().max() == 2**63 - 1).collect().item())


def _list_enum_casts(path: Path, schema: dict[str, pl.DataType]) -> list[pl.Expr]:
    """Return a cast to Enum for each ordered dictionary column, whose order Polars does not read."""
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        ordered = (field.name for field in file.schema_arrow if getattr(field.type, "ordered", False))
        table = file.read([name for name in ordered if isinstance(schema[name], pl.Categorical)]).unify_dictionaries()
    return [
        pl.selectors.by_name(name).as_expr().cast(pl.Enum(column.chunk(0).dictionary.to_pylist()))
        for name, column in zip(table.column_names, table.columns, strict=True)
        if column.num_chunks
    ]
