"""Special codes: missing values that keep their identity, such as -9999 beside -9998, or Stata's `.a`.

In a `Table`, a special code is a NaN whose payload holds the code. Anything that does not read the payload treats it as
an ordinary missing value, and selecting or concatenating rows preserves it.
"""

from datetime import datetime, timedelta
from string import ascii_lowercase

import numpy as np

from outfold.data.table import Array, Kind

# The numbers that stand for the special missing values of SAS and Stata: `.a` is -1,000,000,000,001, and so on.
LETTER_CODES = {f".{letter}": -1e12 - index for index, letter in enumerate(ascii_lowercase + "_", 1)}

_LETTER_BY_CODE = {code: text for text, code in LETTER_CODES.items()}
_QUIET_NAN = np.uint64(0x7FF8 << 48)
_DROPPED_BIT_COUNT = np.uint64(13)  # the payload is the top 51 bits of the code, which hold any integer below 2**40
_CODE_DECIMALS = 3


def tag_codes(codes: Array) -> Array:
    """Return a NaN for each of the nonzero `codes`, from which `extract_codes` recovers it."""
    return (codes.astype(np.float64).view(np.uint64) >> _DROPPED_BIT_COUNT | _QUIET_NAN).view(np.float64)


def extract_codes(values: Array) -> Array:
    """Return the special code of each of `values`, and NaN for a number or an ordinary missing value."""
    if values.dtype != np.float64:
        return np.full(len(values), np.nan)
    payloads = values.view(np.uint64) << _DROPPED_BIT_COUNT
    return np.where(np.isnan(values) & (payloads != 0), payloads.view(np.float64), np.nan).round(_CODE_DECIMALS)


def restore_codes(values: Array) -> Array:
    """Return `values` with each special code as the number that the source had."""
    return np.where(np.isnan(values), extract_codes(values), values)


def find_codes(values: Array) -> Array:
    """Return the distinct special codes in `values`, in ascending order."""
    codes = extract_codes(values[np.isnan(values)] if values.dtype == np.float64 else values[:0])
    return np.unique(codes[~np.isnan(codes)])


def format_code(code: float, kind: Kind) -> str:
    """Return the label of the missing `code` of a column of `kind`, such as `-9999`, `.a` or `9999-12-31`."""
    if code in _LETTER_BY_CODE:
        return _LETTER_BY_CODE[code]
    if kind is Kind.DATE:
        return (datetime(1970, 1, 1) + timedelta(seconds=code)).isoformat(" ").removesuffix(" 00:00:00")
    return f"{code:.15g}"
