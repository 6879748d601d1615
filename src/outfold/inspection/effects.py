"""How the contributions of the most important columns vary with their values, on validation rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from outfold.data.distinct_values import factorize
from outfold.data.personal_data import MIN_CATEGORY_ROWS, is_personal_column
from outfold.data.table import Array, CategoricalArray, ColumnValues, Kind, Table
from outfold.inspection.importance import FeatureContributions
from outfold.plan.batch import apply_op
from outfold.plan.ops import Contains, DatePart
from outfold.plan.plan import Plan
from outfold.stats.sampling import sample_row_indices

_MAX_EFFECT_COLUMNS, _MAX_SAMPLED_COLUMNS, _MAX_SAMPLED_ROWS = 6, 12, 250
_MAX_CATEGORIES, _MAX_DISTINCT_NUMBERS, _MAX_DATE_PARTS = 14, 31, 3
_MIN_PEOPLE_PER_WORD = 10
_TAIL_PROBABILITIES = np.array([0.005, 0.015, 0.03, 0.06])
_EDGE_PROBABILITIES = np.sort([*_TAIL_PROBABILITIES, *np.arange(1, 10) / 10, *(1 - _TAIL_PROBABILITIES)])
_DATE_PARTS = ("hour", "weekday", "day", "month", "year")


@dataclass(frozen=True)
class FeatureEffect:
    """A column's mean contribution at its most frequent categories, or at the medians of its quantile bins."""

    column: str
    grid_values: list[float | str | None]  # None is a missing value
    mean_contributions: list[list[float]]  # for each output
    grouping: str = "value"  # what `grid_values` are: "value", "date", "word", or a date part such as "hour"


@dataclass(frozen=True, eq=False)
class ContributionSample:
    """A column's contributions to a sample of the rows. It has the ranks of the column's values, not the values."""

    column: str
    contributions: Array  # (rows, outputs)
    value_ranks: Array  # from 0 to 1; NaN for a missing, categorical or personal value


def summarize_contributions(
    table: Table, folds: Sequence[FeatureContributions], ranking: Sequence[str], plan: Plan
) -> tuple[list[FeatureEffect], list[ContributionSample]]:
    """Return the effects and the sampled contributions of the first columns of `ranking`.

    Parameters
    ----------
    table : Table
        The input columns.
    folds : sequence of FeatureContributions
        The contributions of those columns in each fold.
    ranking : sequence of str
        The columns with a positive importance, in descending order.
    plan : Plan
        The model's plan, which has the words and the date parts that it uses.
    """
    row_indices = np.concatenate([fold.row_indices for fold in folds])
    effects, samples = list[FeatureEffect](), list[ContributionSample]()
    sampled = sample_row_indices(len(row_indices), _MAX_SAMPLED_ROWS)
    for rank, name in enumerate(ranking[:_MAX_SAMPLED_COLUMNS]):
        values, kind, index = table[name][row_indices], table.kinds[name], table.get_names().index(name)
        contributions = np.concatenate([fold.contributions[:, index] for fold in folds], dtype=np.float64)
        contributions -= contributions.mean(axis=0)  # a linear term's are relative to an arbitrary level
        is_personal = kind is not Kind.DATE and is_personal_column(name, table[name])
        ranks = np.full(len(sampled), np.nan)
        if not is_personal and not isinstance(values, CategoricalArray):
            ranks = _compute_ranks(values[sampled])
        samples.append(ContributionSample(name, contributions[sampled], ranks))
        if rank >= _MAX_EFFECT_COLUMNS:
            continue
        if kind is Kind.DATE:
            effects += _iter_date_effects(name, values, contributions, plan)
        elif not is_personal:
            effects.append(_compute_effect(name, values, contributions))
        effects.append(_compute_word_effect(name, values, contributions, plan, is_personal))
    return [effect for effect in effects if len(effect.grid_values) > (effect.grouping != "word")], samples


def _compute_ranks(values: Array) -> Array:
    """Return the rank of each of `values` among the distinct ones, scaled to run from 0 to 1."""
    codes, keys = factorize(values)
    return np.where(codes < 0, np.nan, codes / max(len(keys) - 1, 1))


def _compute_effect(name: str, values: ColumnValues, contributions: Array, grouping: str = "value") -> FeatureEffect:
    codes, keys = factorize(values)
    is_categorical = isinstance(values, CategoricalArray)
    if not is_categorical and len(keys) > _MAX_DISTINCT_NUMBERS:
        numbers = np.asarray(values, np.float64)
        margin = MIN_CATEGORY_ROWS / np.count_nonzero(codes >= 0)
        edges = np.unique(np.nanquantile(numbers, _EDGE_PROBABILITIES.clip(margin, 1 - margin), method="lower"))
        codes = np.where(codes < 0, -1, np.searchsorted(edges, numbers))
        keys = np.array([np.median(numbers[codes == c]) if (codes == c).any() else 0 for c in range(len(edges) + 1)])
    shown, counts = np.unique(codes, return_counts=True)
    if is_categorical:
        order = np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]
        shown = shown[order[counts[order] >= MIN_CATEGORY_ROWS]]
    shown_codes = sorted(shown.tolist(), key=lambda code: (code < 0, code))
    grid = [None if code < 0 else str(keys[code]) if is_categorical else float(keys[code]) for code in shown_codes]
    return FeatureEffect(name, grid, _average_by_mask(contributions, [codes == c for c in shown_codes]), grouping)


def _iter_date_effects(name: str, values: ColumnValues, contributions: Array, plan: Plan) -> Iterator[FeatureEffect]:
    """Yield the effects of the date parts in `plan` along which `contributions` vary most, and then that of time."""
    parts = {op.part: op for op in plan.ops if isinstance(op, DatePart) and op.source == name}
    effects = [
        _compute_effect(name, apply_op(op, values), contributions, part)
        for part, op in parts.items()
        if part in _DATE_PARTS
    ]
    yield from sorted(effects, key=lambda effect: -np.std(effect.mean_contributions))[:_MAX_DATE_PARTS]
    yield _compute_effect(name, values, contributions, "date")


def _compute_word_effect(
    name: str, values: ColumnValues, contributions: Array, plan: Plan, is_personal: bool
) -> FeatureEffect:
    """Return the mean of `contributions` in the rows that have each word in `plan`, for the most influential words."""
    word_ops = (op for op in plan.ops if isinstance(op, Contains) and op.source == name)
    masks = {op.word: np.asarray(apply_op(op, values), bool) for op in word_ops}
    words = [
        word
        for word, mask in masks.items()
        if np.count_nonzero(mask) >= MIN_CATEGORY_ROWS
        and (not is_personal or len(np.unique(factorize(values[mask])[0])) >= _MIN_PEOPLE_PER_WORD)
    ]
    words = sorted(words, key=lambda word: -np.abs(contributions[masks[word]].sum(axis=0)).sum())[:_MAX_CATEGORIES]
    return FeatureEffect(name, [*words], _average_by_mask(contributions, [masks[word] for word in words]), "word")


def _average_by_mask(contributions: Array, masks: Sequence[Array]) -> list[list[float]]:
    return np.array([contributions[mask].mean(axis=0) for mask in masks]).T.tolist()
