"""The `Select` step. It is not in `preprocessing`, because it fits learners."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from outfold.data.dataset import Dataset
from outfold.feature_selection.config import SelectionConfig
from outfold.preprocessing.base import ColumnChange, Drop, Step


@dataclass(frozen=True, kw_only=True)
class Select(SelectionConfig, Step):
    """Keep the columns that a selection method chooses, and drop the rest.

    Parameters
    ----------
    columns : sequence of str, optional
        The columns to select among. Other columns are kept.
    method, k, learner, threshold, start, floating, exact, metric, folds, max_rows
        As in `outfold.select`.
    """

    def __post_init__(self) -> None:
        Step.__post_init__(self)
        SelectionConfig.__post_init__(self)

    @property
    def uses_target(self) -> bool:  # type: ignore[override]
        return self.method != "variance"

    def learn(self, dataset: Dataset, columns: Sequence[str]) -> Iterable[ColumnChange]:
        from outfold.feature_selection.search import rank_columns

        ranking, selected_count = rank_columns(dataset.with_table(dataset.table.select(columns)), self)
        return map(Drop, ranking[selected_count:])
