"""The result of a selection: by column index inside this package, and by name for users."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

import msgspec
import numpy as np

from outfold.data.table import Array
from outfold.feature_selection.config import MAX_FITTED_COLUMNS, SelectionConfig
from outfold.feature_selection.evaluator import SubsetEvaluator, SubsetScore
from outfold.feature_selection.fold import ColumnIndices
from outfold.feature_selection.significance import apply_fdr_threshold

type MoveKind = Literal["start", "add", "remove", "subset", "top"]

_PATH_POINT_COUNT = 5  # for a method that ranks all columns at once


@dataclass(frozen=True)
class CandidateScore:
    """The scores of one candidate of a search step.

    Attributes
    ----------
    columns : list of str
        The columns that it adds or removes, or the whole subset in an exhaustive search.
    train, validation : float or None
        The mean metric over the folds.
    folds : int
        The number of folds that it was fitted on. If 0, the scores are estimated from the previous step's model.
    raced_out : bool
        Whether it was pruned.
    """

    columns: list[str]
    train: float | None
    validation: float | None
    folds: int
    raced_out: bool

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]


@dataclass(frozen=True)
class PathPoint:
    """One step of the search path.

    Attributes
    ----------
    columns : list of str
        The subset after this step.
    score, train : float or None
        The validation and training metric. `score` is optimistically biased, because the search used the same rows.
    move : {"start", "add", "remove", "subset", "top"}
        The kind of step.
    changed : list of str
        The columns that it added or removed.
    candidates : list of CandidateScore
        The candidates, best first.
    """

    columns: list[str]
    score: float | None
    train: float | None
    move: MoveKind
    changed: list[str]
    candidates: list[CandidateScore]

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]


@dataclass(frozen=True, eq=False)
class SearchNode:
    """A `PathPoint` before it is scored."""

    columns: ColumnIndices
    move: MoveKind
    candidates: list[CandidateScore] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class IndexSelection:
    """The result of a selection method, by column index."""

    selected: Sequence[int]
    ranking: Sequence[int]  # every column, best first
    nodes: list[SearchNode]
    measure: str = ""  # the label of `values`
    values: Array | None = None  # by column
    reasons: dict[int, str] = field(default_factory=dict)  # for columns dropped for a reason other than their value

    @classmethod
    def from_values(cls, values: Array, count: int, measure: str, ranking: Sequence[int] | None = None) -> Self:
        """Select the first `count` of `ranking`, by default the largest `values`, with a path over several sizes."""
        ranking = ranking or argsort_descending(values)
        max_size = min(len(ranking), max(count, MAX_FITTED_COLUMNS))
        sizes = {count, *np.geomspace(1, max_size, _PATH_POINT_COUNT).round().astype(int).tolist()} - {0}
        nodes = [SearchNode(tuple(ranking[:size]), "top") for size in sorted(sizes)]
        return cls(ranking[:count], ranking, nodes, measure, values)

    @classmethod
    def from_tests(cls, values: Array, z_scores: Array, config: SelectionConfig, measure: str) -> Self:
        """Select by `values` if `config` has `k` or `threshold`, and otherwise by the significance of `z_scores`."""
        if config.k or config.threshold is not None:
            return cls.from_values(values, config.k or count_above_threshold(values, config.threshold or 0.0), measure)
        is_significant = apply_fdr_threshold(z_scores)
        ranking = np.lexsort((-values, ~is_significant)).tolist()
        return cls.from_values(values, int(is_significant.sum()), measure, ranking)


def argsort_descending(values: Array) -> list[int]:
    """Return the indices of `values` from the largest to the smallest, with ties in their original order."""
    return np.argsort(-values, kind="stable").tolist()


def count_above_threshold(values: Array, threshold: float | str) -> int:
    """Count the `values` that reach `threshold`, a number or "mean". "median" gives half, regardless of ties."""
    if threshold == "median":
        return (len(values) + 1) // 2
    return int(np.count_nonzero(values >= (values.mean() if threshold == "mean" else threshold)))


def build_candidate_score(
    evaluator: SubsetEvaluator, score: SubsetScore, previous_columns: Iterable[int] = ()
) -> CandidateScore:
    """Return `score` as a candidate change from `previous_columns`."""
    names = evaluator.get_column_names(sorted(set(score.columns).symmetric_difference(previous_columns)))
    return CandidateScore(names, score.training_score, score.validation_score, len(score.fold_results), score.is_pruned)


def score_path(evaluator: SubsetEvaluator, nodes: Sequence[SearchNode]) -> list[PathPoint]:
    """Cross-validate each of `nodes`."""
    path, previous = [], set[int]()
    for node, score in zip(nodes, evaluator.evaluate_subsets(node.columns for node in nodes), strict=True):
        changed = evaluator.get_column_names(sorted(previous.symmetric_difference(node.columns)))
        names, previous = evaluator.get_column_names(node.columns), set(node.columns)
        path.append(PathPoint(names, score.validation_score, score.training_score, node.move, changed, node.candidates))
    return path


@dataclass(frozen=True, eq=False)
class ColumnSelection:
    """The selected columns and the search path.

    Attributes
    ----------
    method, learner, metric : str
        The options that were used.
    rows : int
        The number of rows that the search used.
    selected, ranking : list of str
        The selected columns and all columns, best first.
    measure : str
        The label of the values in `importance`.
    importance : dict
        Each column's value, for a method that ranks all columns at once.
    reasons : dict
        Why a column was dropped, if not for its value.
    path : list of PathPoint
        The steps of the search.
    baseline : float or None
        The score with no columns.
    """

    method: str
    learner: str
    metric: str
    rows: int
    selected: list[str]
    ranking: list[str]
    measure: str
    importance: dict[str, float]
    reasons: dict[str, str]
    path: list[PathPoint]
    baseline: float | None

    @property
    def dropped(self) -> list[str]:
        """The columns that were not selected, best first."""
        selected = set(self.selected)
        return [name for name in self.ranking if name not in selected]

    @property
    def score(self) -> float | None:
        """The score of the selected columns on the path, which is optimistically biased."""
        return next((point.score for point in self.path if set(point.columns) == set(self.selected)), self.baseline)

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes, `dropped` and `score` as built-in types."""
        attributes = {spec.name: getattr(self, spec.name) for spec in fields(ColumnSelection)}
        return msgspec.to_builtins(attributes) | {"dropped": self.dropped, "score": self.score}
