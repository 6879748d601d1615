"""The step that gives each special code its own effect."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from outfold.data.dataset import Dataset
from outfold.data.special_codes import find_codes, format_code
from outfold.data.table import Kind, Table
from outfold.plan import ops
from outfold.preprocessing.base import ColumnChange, ColumnStep, Step


@dataclass(frozen=True)
class SpecialCodes(ColumnStep):
    """Add `<column>_code`, which has a category for each special code, such as -9999, and is missing in other rows.

    It must precede any step that replaces its columns.

    Parameters
    ----------
    columns : sequence of str or int, optional
        Column names, patterns or positions. By default, every number or date column.
    """

    suits = (Kind.NUMBER, Kind.DATE)

    def learn_column(self, dataset: Dataset, name: str) -> Iterable[ColumnChange]:
        codes, output = find_codes(dataset.table.get_array(name)), f"{name}_code"
        labels = [format_code(code, dataset.table.kinds[name]) for code in codes.tolist()]
        yield ops.MissingCode(output, name)
        yield ops.Lookup(output, output, codes, labels, unseen="other")


def prepend_special_code_steps(steps: Sequence[Step], table: Table) -> list[Step]:
    """Return `steps` with `SpecialCodes` first, extended to every column of `table` that has a special code."""
    code_steps: list[Step] = [step for step in steps if isinstance(step, SpecialCodes)]
    covered = {name for step in code_steps for name in step.select_columns(table)}
    uncovered = (name for name in table.get_names(*SpecialCodes.suits) if name not in covered)
    if names := [name for name in uncovered if len(find_codes(table.get_array(name)))]:
        code_steps.append(SpecialCodes(names))
    return [*code_steps, *(step for step in steps if not isinstance(step, SpecialCodes))]
