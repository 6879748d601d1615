"""Parsing and normalization of one value. The column parsers fall back on these for values that are not plain."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from datetime import date, datetime, time
from decimal import Decimal

from outfold.data.formats import CURRENCY_PATTERN, NUMBER_LAYOUTS, PERCENT_LAYOUTS, ZERO_LAYOUTS, list_affixes
from outfold.data.special_codes import LETTER_CODES
from outfold.exceptions import DataError

_SPREADSHEET_ERRORS = {"#N/A", "#NV", "#Н/Д", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
# Missing in a column of any kind. Not `NA` or `None`, which can be Namibia or "has no garage".
UNIVERSAL_MISSING_TOKENS = frozenset(
    {"?", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", *_SPREADSHEET_ERRORS}
)
# Tokens that software writes for a missing number or date.
_NULL_TOKENS = frozenset({"", "na", "nan", "null", "none", "<na>", "nat", "\\n", *LETTER_CODES})
# These, and the placeholders that people and spreadsheets write.
_MISSING_TOKENS = _NULL_TOKENS.union(
    {"?", "-", "--", "---", ".", "n/a", "n.a.", "unknown", "missing", "inf", "+inf", "-inf", "infinity", "-infinity"}
    | {"0000-00-00", "0000-00-00 00:00:00", *map(str.casefold, _SPREADSHEET_ERRORS)}
)
_BOOLEAN_TOKENS = dict.fromkeys(("1", "true", "yes", "y", "t", "wahr", "ja", "истина", "да"), True)
_BOOLEAN_TOKENS |= dict.fromkeys(("0", "false", "no", "n", "f", "falsch", "nein", "ложь", "нет"), False)

_ASCII_PUNCTUATION_MAP = str.maketrans("‘’“”‐‑–—−", "''\"\"-----", "\u200b\u200e\u200f\ufeff\0")
_CURRENCY_PATTERN = re.compile(CURRENCY_PATTERN)
_NUMBER_PATTERN = re.compile(r"([-+($ ]*)([.,]?[0-9](?:[0-9.,' ]*[0-9.,])?)(e[-+]?[0-9]+)?([-)$% ]*)")
_NUMBER_WITH_UNIT_PATTERN = re.compile(r"[-+]?\d[\d.,]*\s?((?:°|[^\W\d_])[^\s\d]{0,11})")
_GROUPED_DIGITS_PATTERN = re.compile(r"[1-9][0-9]{0,2}([.,' ])(?:[0-9]{2,3}\1)*[0-9]{3}")
_AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_NUMERAL_PATTERN = re.compile(r"[-+]?(?:0|[1-9][0-9.,]*?)(?:[.,][0-9]+)?(?:e[-+][0-9]+)?")
# Matches a number that has only one interpretation, for a decimal mark and a thousands separator.
_UNAMBIGUOUS_NUMBER_TEMPLATE = (
    r"^[\W_]{0,3}(?:[\d<group>'\s]+<mark>(?:\d\d?|\d{4,})|(?:0|\d{4,}|\d+<group>\d{3})<mark>\d{3}"
    r"|\d{1,3}(?:<group>\d{3}){2})\D{0,5}$"
)
DECIMAL_COMMA_PATTERN = _UNAMBIGUOUS_NUMBER_TEMPLATE.replace("<mark>", ",").replace("<group>", r"\.")
DECIMAL_POINT_PATTERN = _UNAMBIGUOUS_NUMBER_TEMPLATE.replace("<mark>", r"\.").replace("<group>", ",")
_INTEGRAL_FLOAT_PATTERN = re.compile(r"-?(?:0|[1-9][0-9]*)\.0")


def normalize_text(text: str) -> str:
    """Normalize the case, whitespace and Unicode form of `text`, for comparison."""
    if not text.isascii() or "\0" in text:
        text = unicodedata.normalize("NFKC", text).translate(_ASCII_PUNCTUATION_MAP)
    return " ".join(text.casefold().split())


def group_by_normalized_text[Key](keys: Iterable[Key]) -> dict[str, list[Key]]:
    """Group `keys` by the `normalize_text` of their string form."""
    groups: dict[str, list[Key]] = {}
    for key in keys:
        groups.setdefault(normalize_text(str(key)), []).append(key)
    return groups


def is_null_token(text: str) -> bool:
    """Return whether `text` is a null token that software writes, such as `NA` or `None`."""
    return normalize_text(text) in _NULL_TOKENS


def is_missing_token(text: str, declared_tokens: Collection[str] = ()) -> bool:
    """Return whether `text` denotes a missing value in a numeric or date column, or is in `declared_tokens`."""
    return normalize_text(text) in _MISSING_TOKENS or normalize_category(text) in declared_tokens


def parse_boolean(text: str) -> bool | None:
    """Parse `text` as a boolean, such as `yes` or `0`, or return None."""
    return _BOOLEAN_TOKENS.get(normalize_category(normalize_text(text)))


def parse_number(text: str, decimal_mark: str | None = ".", number_format: str = "") -> float | None:
    """Parse `text` as a formatted number, or return None. `decimal_mark` applies only to `1,250` and `1.250`."""
    text = normalize_text(text)
    for prefix, suffix, sign in list_affixes(number_format):
        if text.endswith(suffix) and text.startswith(prefix):
            text = sign + text.removeprefix(prefix).removesuffix(suffix)
            break
    if not (
        match := _NUMBER_PATTERN.fullmatch(text) or _NUMBER_PATTERN.fullmatch(text := _CURRENCY_PATTERN.sub("$", text))
    ):
        return 0.0 if text.replace(" ", "") in ZERO_LAYOUTS else None
    before, digits, exponent, after = match.groups("")
    layout = f"{before}#{after}".replace(" ", "")
    if layout not in NUMBER_LAYOUTS and layout not in PERCENT_LAYOUTS:
        return None
    if (plain := _normalize_digits(digits, "." if exponent and "." in digits else decimal_mark)) is None:
        return None
    # An exponent, unlike a division, makes 12.3% exactly the float 0.123.
    number = float(plain + (exponent or ("e-2" if "%" in layout else "")))
    return -number if "-" in layout or "(" in layout else number


def has_ambiguous_mark(text: str) -> bool:
    """Return whether the value of `text` may depend on the decimal mark."""
    return _AMBIGUOUS_NUMBER_PATTERN.search(text) is not None


def detect_decimal_mark(texts: Sequence[str]) -> str | None:
    """Return the decimal mark of most of the unambiguous numbers in `texts`, or None if there are none."""
    comma_count, point_count = (
        sum(map(bool, map(re.compile(pattern).match, texts)))
        for pattern in (DECIMAL_COMMA_PATTERN, DECIMAL_POINT_PATTERN)
    )
    return "," if comma_count > point_count else "." if point_count else None


def detect_unit(texts: Sequence[str]) -> str:
    """Return the unit suffix, such as `kg`, that follows a number in all `texts`, or an empty string."""
    units, distinct = set(), dict.fromkeys(texts)
    for text in distinct:
        if not (match := _NUMBER_WITH_UNIT_PATTERN.fullmatch(text.strip())) or parse_number(text) is not None:
            return ""
        units.add(match[1])
    return units.pop() if len(units) == 1 and len(distinct) > 2 else ""


def _normalize_digits(digits: str, decimal_mark: str | None) -> str | None:
    if digits.isdigit():
        return digits
    if _AMBIGUOUS_NUMBER_PATTERN.fullmatch(digits):
        if decimal_mark is None and "." in digits:
            raise DataError(
                f"{digits!r} may have a decimal point or a thousands separator, and no other number shows which. "
                'Pass `decimal="."` or `decimal=","`.'
            )
        mark = decimal_mark or ","
        return digits.replace(mark, ".") if mark in digits else re.sub("[.,]", "", digits)
    if _GROUPED_DIGITS_PATTERN.fullmatch(digits):
        return re.sub("[^0-9]", "", digits)
    mark_index = max(digits.rfind("."), digits.rfind(","))
    integer_part, fraction = digits[:mark_index], digits[mark_index + 1 :]
    if mark_index < 0 or digits[mark_index] in integer_part or not (fraction.isdigit() or not fraction):
        return None
    if integer_part.isdigit() or not integer_part or _GROUPED_DIGITS_PATTERN.fullmatch(integer_part):
        return f"{re.sub('[^0-9]', '', integer_part)}.{fraction}"
    return None


def normalize_category(text: str) -> str:
    """Return the canonical form of the category `text`: stripped, in Unicode NFC, and `1` for `1.0`."""
    text = text.strip()
    if not text.isascii():
        return unicodedata.normalize("NFC", text)
    return text[:-2] if text.endswith(".0") and _INTEGRAL_FLOAT_PATTERN.fullmatch(text) else text


def compute_category_key(text: str, decimal_mark: str | None = ".") -> str:
    """Return the lookup key that all aliases of the category `text` share. Digits are a code, so `042` is not `42`."""
    key = normalize_text(text)
    if not key.isdigit() and _NUMERAL_PATTERN.fullmatch(key) and not key.lstrip("-").isdigit():
        number = parse_number(key, decimal_mark or ".")
        if number is not None and abs(number) < 2**53:
            return str(int(number)) if number.is_integer() else repr(number)
    return key.removesuffix(".") or key


def format_scalar(value: object) -> str | None:
    """Format `value` as `cast_to_string` would in a typed column, or return None if it is missing."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    text = str(value)
    if value is None or text in ("nan", "NaN", "NaT", "<NA>"):  # the missing values of Python, NumPy and pandas
        return None
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, float) and "e-0" in text:  # Polars writes 1e-05 as 0.00001, and 1e-06 as 1e-6
        return f"{Decimal(text):f}" if text.endswith("e-05") else text.replace("e-0", "e-")
    return text.lower() if text in ("True", "False") else text
