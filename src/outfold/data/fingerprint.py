"""Content hashes that identify a training table."""

from collections.abc import Iterable
from hashlib import sha256

import numpy as np

from outfold.data.table import Array, CategoricalArray, ColumnValues, Table


def compute_fingerprint(y: Array, table: Table) -> str:
    """Return the digest of `y`, then that of `table`. The first is unchanged if columns are dropped or retyped."""
    return f"{_hash_columns([y])}-{_hash_columns(table.columns.values())}"


def has_same_target_digest(fingerprint: str, other_fingerprint: str) -> bool:
    """Return whether `fingerprint` and `other_fingerprint` were computed from the same target values."""
    return fingerprint.partition("-")[0] == other_fingerprint.partition("-")[0]


def _hash_columns(columns: Iterable[ColumnValues]) -> str:
    digest = sha256()
    for values in columns:
        if isinstance(values, CategoricalArray):
            digest.update("\0".join(values.categories).encode(errors="replace"))
        digest.update(np.ascontiguousarray(values.codes if isinstance(values, CategoricalArray) else values).data)
    return digest.hexdigest()[:12]
