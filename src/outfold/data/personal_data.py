"""Detection of columns that identify people, from their header and the format and distribution of their values."""

import re
from collections.abc import Sequence

import numpy as np

from outfold.data.distinct_values import count_distinct_numbers
from outfold.data.table import Array, CategoricalArray, ColumnValues, Kind, Table

MIN_CATEGORY_ROWS = 5  # a category with fewer training rows is rare, and can reveal the target of those rows

_SAMPLE_SIZE = 200  # distinct values whose format is tested
_MAX_PERSONAL_LENGTH = 200  # of a name or a code
_MIN_DISTINCT_COUNT = 10
_MIN_CODE_DIGITS = 5
_MAX_ROWS_PER_PERSON = 6  # mean; used where only the distribution separates people from products or locations
_MAX_PERSON_FRACTION = 0.03  # of the rows, for the most frequent value
_MIN_GIVEN_NAME_FRACTION = 0.2
_MAX_INDEPENDENT_CORRELATION = 0.9

_PERSON = (
    "applicant|borrower|buyer|cardholder|client|cust|customer|driver|emp|employee|guest|holder|insured|member|"
    "passenger|patient|person|policyholder|student|subscriber|user"
)
_KEY = "id|key|no|nr|num|number|ref|reference"
_PERSONAL_HEADER_PATTERN = re.compile(
    rf"(?:{_PERSON})(?:{_KEY}|name)?|(?:account|acct|card|licen[cs]e|mobile|passport|(?:tele)?phone|policy)(?:{_KEY})"
    rf"|(?:{_PERSON})?(?:(?:family|first|fore|full|given|last|sur)name|iban|msisdn|ssn)"
)
_CONTACT_PATTERN = re.compile(
    r"[^@\s]@[\w-]+\.\w"  # an email address
    r"|^(?=(?:\D*\d){9,15}\D*$)(?:\+|\(|0\d+ )[\d ()./-]+$"  # a phone number with a prefix
    r"|\b\d{3}\)?[-. ]\d{2,3}[-. ]\d{4}(?!\d)"  # a North American phone number, or a social security number
)
_GIVEN_NAMES = frozenset(
    re.findall(
        r"\w+",
        """
        aaron adam ahmed aisha alan alex alexander ali alice amanda amy ana andrea andrew angela ann anna anne anthony
        antonio ashley barbara ben benjamin betty bob brian carlos carol catherine charles chen chloe chris christopher
        claire daniel david deborah dmitri donald donna edward elena elizabeth emily emma eric eva fatima francesco
        frank gary george giulia grace hannah hans helen henry hiroshi isabella ivan jack jacob james jan jane jason
        jean jeffrey jennifer jessica joao john jonathan jorge jose joseph joshua juan julia karen kate kenneth kevin
        kimberly laura liam linda lisa lucas lucy luis marco margaret maria marie mark mary matthew melissa mia michael
        michelle mohamed mohammed muhammad nancy nicholas nicole noah olga oliver olivia omar patricia patrick paul
        pedro peter pierre priya rachel rahul raj rebecca richard robert ronald ruth ryan sam samuel sandra sara sarah
        scott sharon sofia sophia sophie stephanie stephen steven susan thomas timothy tom wei william yuki zoe
        """,
    )
)


def find_personal_columns(table: Table) -> list[str]:
    """Return the columns of `table` that identify people, such as emails, full names and customer numbers."""
    names = [
        name for name, kind in table.kinds.items() if kind is not Kind.DATE and is_personal_column(name, table[name])
    ]
    numeric_names = [
        name for name in names if not isinstance(table[name], CategoricalArray) and not has_personal_header(name)
    ]
    if len(numeric_names) < 2:
        return names
    # Correlated columns, such as a start and an end time, are measurements with the format of a code.
    matrix = np.column_stack([table.numbers(name)[:: table.row_count // 1000 + 1] for name in numeric_names])
    with np.errstate(all="ignore"):
        correlations = np.corrcoef(np.nan_to_num(matrix - np.fmin.reduce(matrix)), rowvar=False)
    is_measurement = (np.abs(correlations) > _MAX_INDEPENDENT_CORRELATION).sum(axis=0) > 1
    measurements = {name for name, is_correlated in zip(numeric_names, is_measurement, strict=True) if is_correlated}
    return [name for name in names if name not in measurements]


def is_personal_column(name: str, values: ColumnValues) -> bool:
    """Return whether the column with the header `name` and these `values` identifies people."""
    return (
        _is_personal_text(name, values) if isinstance(values, CategoricalArray) else _is_personal_number(name, values)
    )


def has_personal_header(name: str) -> bool:
    """Return whether `name` is a header such as `customer_no` or `Last Name`."""
    return _PERSONAL_HEADER_PATTERN.fullmatch(re.sub(r"[\W_]", "", name).lower()) is not None


def _is_personal_number(name: str, values: Array) -> bool:
    has_header, head = has_personal_header(name), values[:_SAMPLE_SIZE].astype(np.float64)
    if (head % 1 > 0).any() or not (has_header or (head >= 10 ** (_MIN_CODE_DIGITS - 1)).any()):
        return False
    numbers, counts = count_distinct_numbers(values)
    if len(numbers) < _MIN_DISTINCT_COUNT:
        return False
    min_digits, max_digits = (len(str(int(number))) for number in numbers[[0, -1]])
    return has_header or (numbers[0] > 0 and min_digits == max_digits and _is_personal_code(min_digits, counts))


def _is_personal_text(name: str, values: CategoricalArray) -> bool:
    counts = np.bincount(values.codes[values.codes >= 0], minlength=len(values.categories))
    used_codes = np.flatnonzero(counts)
    texts, counts = (
        [values.categories[code] for code in used_codes[:: len(used_codes) // _SAMPLE_SIZE + 1]],
        counts[used_codes],
    )
    if 2 * sum(_CONTACT_PATTERN.search(text[:200]) is not None for text in texts) > len(texts):
        return True
    if len(used_codes) < _MIN_DISTINCT_COUNT:
        return False
    if np.median(list(map(len, texts))) > _MAX_PERSONAL_LENGTH:
        return has_personal_header(name)
    return has_personal_header(name) or _are_full_names(texts, counts) or _are_personal_codes(texts, counts)


def _are_full_names(texts: Sequence[str], counts: Array) -> bool:
    word_lists = [re.findall(r"[^\W\d_]+", text) for text in texts if not any(map(str.isdigit, text))]
    word_lists = [words for words in word_lists if 2 <= len(words) <= 6]
    given_name_count = sum(not _GIVEN_NAMES.isdisjoint(map(str.lower, words[:3])) for words in word_lists)
    capitalized_count = sum(words[0][0].isupper() and words[-1][0].isupper() for words in word_lists)
    if len(word_lists) < 0.8 * len(texts):
        return False
    has_given_names = given_name_count >= _MIN_GIVEN_NAME_FRACTION * len(texts)
    return has_given_names or (capitalized_count >= 0.8 * len(texts) and _has_few_rows_per_value(counts))


def _are_personal_codes(texts: Sequence[str], counts: Array) -> bool:
    """Return whether nearly all `texts` have one length and many digits, as `C-104233` and UUIDs do."""
    if np.bincount([len(text) for text in texts]).max() < 0.9 * len(texts):
        return False
    return _is_personal_code(int(np.median([sum(map(str.isdigit, text)) for text in texts])), counts)


def _is_personal_code(digit_count: int, counts: Array) -> bool:
    """Return whether codes identify people. Those of `_MIN_CODE_DIGITS`, like postal codes, must be nearly unique."""
    is_long = digit_count > _MIN_CODE_DIGITS or (digit_count == _MIN_CODE_DIGITS and counts.mean() < 2)
    return bool(is_long) and _has_few_rows_per_value(counts)


def _has_few_rows_per_value(counts: Array) -> bool:
    max_rows = max(2 * _MAX_ROWS_PER_PERSON, _MAX_PERSON_FRACTION * counts.sum())
    return bool(counts.mean() <= _MAX_ROWS_PER_PERSON and counts.max() <= max_rows)
