"""Temporary storage on disk for more records than fit in memory."""

from collections import Counter
from pathlib import Path

import numpy as np

from outfold.data.table import Array
from outfold.exceptions import OutputError
from outfold.stats.sampling import sample_rows

_BUFFER_BYTES = 16_000_000


def build_records(columns: dict[str, Array]) -> Array:
    """Return a structured array with a field for each of `columns`, which have equal lengths."""
    dtype = [(name, values.dtype, values.shape[1:]) for name, values in columns.items()]
    return np.rec.fromarrays(list(columns.values()), dtype=np.dtype(dtype)).view(dtype, np.ndarray)


class PartitionedSpill:
    """Records of one structured dtype, appended to a file `prefix`-<key> for each integer partition key."""

    def __init__(self, prefix: Path) -> None:
        self.row_counts = Counter[int]()  # by key
        self._prefix, self._dtype = prefix, np.dtype(np.void)
        self._buffer: list[tuple[Array, Array]] = []

    def append_records(self, records: Array, keys: Array) -> None:
        """Add each of `records` to the partition with its entry of `keys`."""
        self._dtype = records.dtype
        self._buffer.append((records.view(f"V{records.itemsize}"), keys))  # raw bytes copy faster than fields
        if sum(part.nbytes for part, _ in self._buffer) > _BUFFER_BYTES:
            self._flush_buffer()

    def read_partition(self, key: int, max_bytes: int | None = None) -> Array:
        """Return the records of the partition `key`, or a random sample of about `max_bytes` if they are larger."""
        self._flush_buffer()
        if not (row_count := self.row_counts[key]):
            return np.empty(0, self._dtype)
        path, max_rows = f"{self._prefix}-{key}", (max_bytes // self._dtype.itemsize if max_bytes else row_count)
        if row_count <= max_rows:
            return np.fromfile(path, self._dtype)
        offsets = range(0, row_count * self._dtype.itemsize, max_rows * self._dtype.itemsize)
        chunks = (np.fromfile(path, self._dtype, max_rows, offset=offset) for offset in offsets)
        return np.concatenate([sample_rows(chunk, len(chunk) * max_rows // row_count) for chunk in chunks])

    def _flush_buffer(self) -> None:
        if not self._buffer:
            return
        records, keys = map(np.concatenate, zip(*self._buffer, strict=True))
        self._buffer.clear()
        distinct_keys, order = np.unique(keys), np.argsort(keys, kind="stable")
        parts = np.split(records.take(order), keys.searchsorted(distinct_keys[1:], sorter=order))
        try:
            for key, part in zip(distinct_keys.tolist(), parts, strict=False):
                with Path(f"{self._prefix}-{key}").open("ab") as file:
                    file.write(part.data)
                self.row_counts[key] += len(part)
        except OSError as error:
            message = f"Cannot write temporary files in {self._prefix.parent}: {error.strerror}."
            raise OutputError(f"{message} Set TMPDIR to a directory with free space.") from error
