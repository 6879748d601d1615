"""Open a Delta table, or one of its partitions, through Polars."""

from importlib.util import find_spec
from pathlib import Path

import polars as pl

from outfold.exceptions import FileFormatError, MissingDependencyError

DELTA_LOG = "_delta_log"


def find_delta_root(directory: Path) -> Path | None:
    """Return the Delta table that `directory` is, or is a partition of. Return None if there is none."""
    root = directory.resolve()
    while "=" in root.name and not (root / DELTA_LOG).is_dir():
        root = root.parent
    return root if (root / DELTA_LOG).is_dir() else None


def scan_delta_table(root: Path, partition_values: dict[str, str | None]) -> pl.LazyFrame:
    """Return the rows of the latest version of the table at `root` that have `partition_values`."""
    if not find_spec("deltalake"):
        raise MissingDependencyError(
            f"{root} is a Delta table, which needs deltalake. Run: pip install 'outfold[delta]'"
        )
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    try:
        table = DeltaTable(root)
        for uri in table.file_uris():
            if not (Path(uri).is_absolute() and Path(uri).resolve().is_relative_to(root)):
                raise FileFormatError(f"The Delta table {root} refers to a file outside its directory: {uri}.")
        frame = pl.scan_delta(table)
    except DeltaError as error:
        raise FileFormatError(f"Cannot read the Delta table {root}: {str(error).splitlines()[0]}") from None
    conditions = [pl.col(key).cast(pl.String).eq_missing(text) for key, text in partition_values.items()]
    return frame.filter(conditions) if conditions else frame
