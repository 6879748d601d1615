"""`demo`: a fit of a synthetic motor insurance table."""

from pathlib import Path
from typing import Any

from outfold.datasets.motor_insurance import make_motor_insurance
from outfold.exceptions import OutputError
from outfold.io.atomic_write import check_output_path, write_atomically
from outfold.results.fit import FitResult, check_output_directory
from outfold.workflow.fit import fit
from outfold.workflow.keywords import FilePath


def demo(output: FilePath = "outfold-demo", overwrite: bool = False, **keywords: Any) -> FitResult:
    """Write a synthetic train.csv and test.csv, fit the first and score the second.

    Parameters
    ----------
    output : path, default="outfold-demo"
        The directory for the tables and the run.
    overwrite : bool, default=False
        Replace a finished run in `output`.
    **keywords
        Passed to `fit`.

    Returns
    -------
    FitResult
        The result of `fit`.
    """
    directory, table = Path(output), make_motor_insurance()
    check_output_directory(directory, overwrite)
    for name, frame in {"train.csv": table.head(8000), "test.csv": table.tail(2000)}.items():
        content, path = frame.write_csv().encode(), directory / name
        if path.exists() and path.read_bytes() != content:
            raise OutputError(f"{path} was not written by the demo. Choose another directory.")
        check_output_path(path, [])
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    return fit(
        directory / "train.csv", "claim", test=directory / "test.csv", output=directory, overwrite=overwrite, **keywords
    )
