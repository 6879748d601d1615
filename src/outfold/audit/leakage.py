"""Detection of target leakage. Only exact rules count, because a leaking column is excluded from the model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from outfold.audit.linear_leakage import find_exact_linear_combination
from outfold.data.table import Array, CategoricalArray, ColumnValues, Kind, is_missing
from outfold.stats.association import RowGroups, ScreeningSample, is_integer_valued

_MIN_ROWS, _MIN_ENTROPY_NATS = 50, 30  # with less evidence, an exact rule may hold by chance
_MAX_LOW_CARDINALITY = 12
_ROW_NUMBER_THRESHOLD = 0.5  # the fraction of the target's variance that a leaking row number explains


@dataclass(frozen=True)
class TargetLeak:
    """Columns that determine the target."""

    columns: tuple[str, ...]
    rule: str  # a clause that says how


def find_leaks(
    screen: ScreeningSample, input_names: Sequence[str], id_names: Sequence[str], target_name: str, distinct_count: int
) -> list[TargetLeak]:
    """Return the leaks among `input_names` and `id_names`. `distinct_count` is the row count without duplicates."""
    y = screen.y
    if y is None or distinct_count < _MIN_ROWS or distinct_count * _compute_entropy(screen, y) < _MIN_ENTROPY_NATS:
        return []
    screen = screen.select([*input_names, *id_names])
    rules = {
        name: rule for name in input_names if (rule := _find_exact_rule(screen, y, name, target_name, distinct_count))
    }
    numeric_names = [name for name in input_names if screen.table.kinds[name] is Kind.NUMBER and name not in rules]
    rules |= {
        name: f"{name!r} is a row number, and {target_name!r} depends on it"
        for name in screen.groups
        if name not in rules and _is_leaking_row_number(screen, name, is_id=name in id_names)
    }
    leaks = [TargetLeak((name,), rule) for name, rule in rules.items()]
    return [*leaks, *_find_linear_leaks(screen, y, numeric_names, target_name)]


def _compute_entropy(screen: ScreeningSample, y: Array) -> float:
    counts = np.bincount(y.astype(np.intp)) if screen.class_count else screen.target.groups.sizes
    probabilities = counts[counts > 0] / counts.sum()
    return float(-probabilities @ np.log(probabilities))


def _find_exact_rule(screen: ScreeningSample, y: Array, name: str, target_name: str, distinct_count: int) -> str | None:
    def check_rule(rule: Callable[[ColumnValues, RowGroups, Array], bool]) -> bool:
        holds_on_sample = rule(screen.sample[name], screen.groups[name], y[screen.row_indices])
        return holds_on_sample and rule(screen.table[name], RowGroups.from_values(screen.table[name]), y)

    if screen.class_count == 2 and check_rule(_is_placeholder_for_one_class):
        placeholder = _describe_placeholder(screen.sample[name])
        return f"{name!r} is {placeholder} in exactly the rows of one class of {target_name!r}"
    cardinality = len(screen.groups[name])
    is_low = cardinality <= min(max(_MAX_LOW_CARDINALITY, screen.class_count + 1), distinct_count / 4)
    # Many categories with one target each may be customers, in which case they determine other columns too.
    if (
        (is_low or cardinality**2 <= distinct_count)
        and check_rule(_determines_target)
        and (is_low or _compute_dependent_column_fraction(screen, name) < 0.5)
    ):
        return f"each value of {name!r} occurs with only one value of {target_name!r}"
    if not screen.class_count and check_rule(_is_monotonic_in_target):
        return f"{name!r} is a copy or a monotonic transform of {target_name!r}"
    return None


def _compute_dependent_column_fraction(screen: ScreeningSample, name: str) -> float:
    """Return the fraction of the other columns that are almost constant among rows that are equal in column `name`."""
    pairs = screen.groups[name].find_within_group_pairs()
    others = [other for other, groups in screen.groups.items() if other != name and len(groups) > 1][:100]
    return sum(screen.get_variable(other).compute_pair_agreement(pairs) > 0.8 for other in others) / max(len(others), 1)


def _describe_placeholder(values: ColumnValues) -> str:
    occurrences = {
        "0": not isinstance(values, CategoricalArray) and (values == 0).any(),
        "missing": is_missing(values).any(),
    }
    return " or ".join(label for label, occurs in occurrences.items() if occurs) or "one fixed value"


def _get_target_by_group(groups: RowGroups, y: Array) -> Array:
    """Return `y` for an arbitrary row of each of `groups`."""
    targets = np.empty(len(groups))
    targets[groups.codes] = y
    return targets


def _determines_target(_: ColumnValues, groups: RowGroups, y: Array) -> bool:
    return np.array_equal(_get_target_by_group(groups, y).take(groups.codes), y)


def _is_placeholder_for_one_class(values: ColumnValues, groups: RowGroups, y: Array) -> bool:
    """Return whether `values` is missing, zero or a placeholder such as 'none' in exactly the rows of one class."""
    if not _determines_target(values, groups, y):
        return False
    is_empty = is_missing(values) if isinstance(values, CategoricalArray) else np.isnan(values) | (values == 0)
    positive_count = np.count_nonzero(np.bincount(groups.codes, y))
    has_single_value = bool(min(positive_count, len(groups) - positive_count) <= 1)
    return has_single_value or np.array_equal(is_empty, y == 0) or np.array_equal(is_empty, y == 1)


def _is_monotonic_in_target(values: ColumnValues, groups: RowGroups, y: Array) -> bool:
    """Return whether `values` ranks the rows as `y` does or in reverse, up to ties from rounding."""
    if isinstance(values, CategoricalArray) or len(groups) <= _MAX_LOW_CARDINALITY or np.isnan(values).any():
        return False
    steps = np.diff(_get_target_by_group(groups, y))
    if steps.min() < 0 < steps.max():
        return False
    target_groups = RowGroups.from_values(y)
    ranks = target_groups.codes if steps.min() >= 0 else -target_groups.codes
    has_same_resolution = 0.9 <= len(groups) / len(target_groups) <= 1 / 0.9
    return has_same_resolution and bool((np.diff(ranks[np.lexsort((ranks, groups.codes))]) >= 0).all())


def _is_leaking_row_number(screen: ScreeningSample, name: str, is_id: bool) -> bool:
    if screen.table.kinds[name] is not Kind.NUMBER or len(screen.groups[name]) < 0.99 * screen.sample.row_count:
        return False
    values = screen.sample.get_array(name)
    minimum, maximum = float(values.min()), float(values.max())
    # A sequence that starts at 1800 or above may be years.
    is_counter = is_integer_valued(values) and 0 <= minimum < 1800 and maximum - minimum <= 2 * screen.table.row_count
    return (is_id or is_counter) and (
        screen.compute_explained_variance(name) >= _ROW_NUMBER_THRESHOLD or _has_consecutive_minority_rows(screen, name)
    )


def _has_consecutive_minority_rows(screen: ScreeningSample, name: str) -> bool:
    """Return whether many rows with a minority target, such as a claim, are consecutive in column `name`."""
    target_groups = screen.target.groups
    is_majority = target_groups.codes[np.argsort(screen.groups[name].codes)] == target_groups.sizes.argmax()
    max_run_length = np.diff(np.flatnonzero(is_majority), prepend=-1, append=len(is_majority)).max() - 1
    return bool(is_majority.mean() > 0.7 and max_run_length >= max(30, 0.2 * (~is_majority).sum()))


def _find_linear_leaks(screen: ScreeningSample, y: Array, names: list[str], target_name: str) -> Iterator[TargetLeak]:
    while names and (terms := find_exact_linear_combination(screen.table.select(names), y)):
        if screen.class_count:
            rule = f"the class of {target_name!r} is an exact linear function of {', '.join(map(repr, terms))}"
        else:
            formula = " ".join(_format_term(*term) for term in terms.items()).removeprefix("+ ")
            rule = f"{formula} equals {target_name!r} in every row, up to a constant"
        yield TargetLeak(tuple(terms), rule)
        names = [name for name in names if name not in terms]


def _format_term(name: str, coefficient: float) -> str:
    magnitude = f"{abs(coefficient):.4g}"
    return f"{'-' if coefficient < 0 else '+'} {'' if magnitude == '1' else f'{magnitude} × '}{name!r}"
