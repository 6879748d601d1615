"""Inference of the formats that need evidence from a whole column, and findings about formats that remain unknown."""

import re
from collections.abc import Iterator

import polars as pl

from outfold.data.date_parsing import parse_date
from outfold.data.formats import CREDIT_POSITIVE_FORMAT, DIGIT_DATE_FORMATS, TIME_OF_DAY_FORMAT
from outfold.data.id_detection import has_id_name
from outfold.data.personal_data import has_personal_header
from outfold.data.raw_table import has_string_dtype
from outfold.data.scalar_parsing import is_missing_token, normalize_text
from outfold.data.table import CategoricalArray
from outfold.exceptions import format_names
from outfold.findings import Finding

DATE_PLACEHOLDER_PATTERN = re.compile(r"(?:0+|9{6,})(?:\.0)?")  # among dates that are written as digits
_CANDIDATE_PATTERN = re.compile(r"((?:19|20|99)\d{4,12})(?:\.0)?|\d\d?:\d\d.*")
_MIN_DIGIT_DATE = 190_000  # the lowest number that the pattern matches
_SAMPLE_SIZE = 60
_MIN_DISTINCT_VALUES = {TIME_OF_DAY_FORMAT: 13, DIGIT_DATE_FORMATS[6]: 3}  # fewer are categories or amounts

_MIN_SUSPECT_VALUES, _MIN_SUSPECT_CATEGORIES = 20, 100
_MAX_FORMAT_WORDS = 25  # units, or the names of months and weekdays; codes and free text have more
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
# What a value in an unknown format looks like, by kind, with an example of a format for it.
_SUSPECT_PATTERNS = {
    "dates": (
        rf"^\D{{0,12}}(?:\d\d?|(?:19|20)\d\d)[^\w.]\d\d?\W(?:\d\d?|(?:19|20)\d\d)(?:\D|$)|\d\d?:\d\d|\d\W?{_MONTH}\W?\d"
        r"|^\D{0,6}(?:19|20)\d\d[^\d.,]{1,3}\d\d?(?:\D|$)|^\D{0,6}\d\d?(?:\D{1,12}\d\d?)?[^\d,]{1,20}(?:19|20)\d\d(?:\D|$)",
        "%Y|%d|%m",
    ),
    "numbers": (
        r"^(?:[^\w\s]{0,3} ?\d+(?: \d{3})* ?(?:[^\d\s-]{1,8}|[a-z ]{1,12})?|\D{0,8}\d[\d' ]*(?:[.,]\d+){1,4}\D{0,12}"
        r"|[a-z]{1,3}\.? \d+)$",
        "Rs #,##0.00",
    ),
}


def infer_date_format(series: pl.Series, is_date: bool) -> str:
    """Return the format of a `series` of times of day or of dates such as 20230514, or an empty string.

    Unless `is_date` declares that it has dates, a series with few distinct values has no format.
    """
    if series.dtype.is_numeric() and (series.max() or 0) < _MIN_DIGIT_DATE:  # type: ignore[operator]
        return ""
    values = series.drop_nulls() if series.has_nulls() else series
    if not (values.dtype.is_numeric() or has_string_dtype(values) or values.dtype == pl.Time):
        return ""
    sample = list(map(str, values.gather_every(len(values) // _SAMPLE_SIZE + 1).to_list()))
    matches = [match for text in sample if (match := _CANDIDATE_PATTERN.fullmatch(text.strip()))]
    if not matches:
        return ""
    digits = min(match[1] or "" for match in matches)
    date_format = DIGIT_DATE_FORMATS.get(len(digits), "") if digits else TIME_OF_DAY_FORMAT
    texts = [text for text in sample if not (is_missing_token(text) or DATE_PLACEHOLDER_PATTERN.fullmatch(text))]
    valid_count = sum(parse_date(match[0], False, None, date_format) is not None for match in matches)
    if not date_format or not texts or valid_count < 0.9 * len(texts):
        return ""
    return date_format if is_date or values.n_unique() >= _MIN_DISTINCT_VALUES.get(date_format, 1) else ""


def infer_number_format(texts: pl.Series) -> str:
    """Return the format under which credits are positive, if that alone gives `texts` both signs or none negative."""
    markers = set(texts.str.extract(r"(?i)[\d\s]([cd])r\s*$").drop_nulls().str.to_lowercase().unique())
    has_unmarked = bool(markers) and texts.str.contains(r"[1-9][\d.,]*\s*$").any()
    return CREDIT_POSITIVE_FORMAT if markers == ({"d"} if has_unmarked else {"c"}) else ""


def check_unknown_format(name: str, values: CategoricalArray, usage: str) -> Iterator[Finding]:
    """Yield a finding if the column `name`, which was read as `usage`, looks like numbers or dates."""
    distinct_count = len(values.categories)
    is_mostly_distinct = distinct_count >= max(_MIN_SUSPECT_VALUES, (values.codes >= 0).sum() / 2)
    if not (is_mostly_distinct or distinct_count >= _MIN_SUSPECT_CATEGORIES) or has_id_name(name):
        return
    sample = {text: normalize_text(text[:60]) for text in values.categories[:: distinct_count // 200 + 1]}
    for kind, (pattern, example_format) in _SUSPECT_PATTERNS.items():
        suspects = [text for text, normalized in sample.items() if re.search(pattern, normalized)]
        examples = [text[:40] for text in suspects if not sample[text].isdigit()]  # digits alone are codes
        word_count = len({word for text in suspects for word in re.findall(r"[^\W\d]+", sample[text])})
        if (
            len(suspects) >= 0.7 * len(sample)
            and len(examples) >= 0.1 * len(sample)
            and word_count <= _MAX_FORMAT_WORDS
        ):
            examples = examples[:: len(examples) // 3 + 1]
            examples = [re.sub(r"\d", "9", text) for text in examples] if has_personal_header(name) else examples
            message = f"{name!r} looks like {kind} in an unknown format, such as {format_names(examples)}."
            action = (
                f"It is read as {usage}. Give its format, as in --column-format '{name}:{example_format}', "
                "or confirm it with --categorical or --id."
            )
            yield Finding("unknown_format", (name,), message, action)
            return
