"""Scalar functions of the text ops."""

from collections.abc import Callable
from hashlib import blake2b

from outfold.plan.ops import TextStatisticName

_BLAKE2 = blake2b(digest_size=8)

TEXT_STATISTICS: dict[TextStatisticName, Callable[[str], int]] = {
    "length": len,
    "words": lambda text: len(text.split()),
    "digits": lambda text: sum(map(str.isdigit, text)),
    "capitals": lambda text: sum(map(str.isupper, text)),
}


def format_key(key: float | str) -> str:
    """Return `key` as text, formatting an integral number without a decimal point."""
    return key if isinstance(key, str) else repr(float(key)).removesuffix(".0")


def hash_to_signed_bucket(key: float | str, buckets: int) -> int:
    """Return the signed bucket of `key`, from 1 to `buckets`. BLAKE2 is stable across processes and versions."""
    hasher = _BLAKE2.copy()  # faster than creating a hasher
    hasher.update(format_key(key).encode())
    digest = int.from_bytes(hasher.digest(), "little")
    return (digest // 2 % buckets + 1) * (1 if digest % 2 else -1)
