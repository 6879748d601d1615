"""The default steps that encode every column as numbers, with or without a feature search."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from outfold.data.dataset import Dataset
from outfold.data.personal_data import MIN_CATEGORY_ROWS, is_personal_column
from outfold.data.table import CategoricalArray, Kind, is_missing
from outfold.plan.ops import Fill
from outfold.preprocessing.base import ColumnChange, ColumnStep, FeatureRole, Step
from outfold.preprocessing.derived_features import DatePartName, DateParts
from outfold.preprocessing.encoders import Frequency, Ordinal
from outfold.preprocessing.pipeline import FittedPipeline
from outfold.preprocessing.statistics import FactorizedColumn
from outfold.preprocessing.target_encoding import TargetEncode
from outfold.preprocessing.text_features import Words
from outfold.stats.sampling import sample_row_indices, sample_rows

_LOW_CARDINALITY, _MAX_ORDERED_CARDINALITY = 8, 24  # between them, ordering by the target depends on the row count
_MIN_ROWS_PER_ORDERED_CATEGORY = 160  # with fewer, ordering the categories by their target would overfit
_MAX_ENCODED_CLASSES = 8  # each gets a target encoding
_MIN_PEOPLE_PER_WORD = 10  # for an indicator of a word in a personal column, such as a title in a name
_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class FallbackImputer(ColumnStep, abstract=True):
    """Imputes the median or the mode in columns that were complete in training, where no learner saw a null."""

    def learn_column(self, dataset: Dataset, name: str) -> Iterable[ColumnChange]:
        values = dataset.table[name]
        if is_missing(values).any() or is_personal_column(name, values):
            return
        sample = values[sample_row_indices(len(values), 3000)]
        if isinstance(sample, CategoricalArray):
            counts = np.bincount(sample.codes)
            if dataset.table.kinds[name] is Kind.CATEGORY and counts.max() >= MIN_CATEGORY_ROWS:
                yield Fill(name, name, sample.categories[int(counts.argmax())])
        else:
            yield Fill(name, name, float(np.partition(sample, len(sample) // 2)[len(sample) // 2]))


def find_unencoded_columns(fitted: FittedPipeline) -> list[str]:
    """Return the categorical and text columns of `fitted` that no step has encoded."""
    encoded = fitted.find_columns(FeatureRole.ENCODED)
    return [name for name in fitted.dataset.table.get_names(Kind.CATEGORY, Kind.TEXT) if name not in encoded]


def _factorize_unencoded_columns(fitted: FittedPipeline) -> Iterator[tuple[str, FactorizedColumn]]:
    """Yield the name and the factorized values of each of `find_unencoded_columns(fitted)`."""
    return ((name, FactorizedColumn.from_values(fitted.dataset.table[name])) for name in find_unencoded_columns(fitted))


def generate_word_steps(fitted: FittedPipeline) -> Iterator[Step]:
    """Yield the steps that flag common words in the unencoded columns of `fitted` that hold phrases."""
    table = fitted.dataset.table
    names = [name for name, column in _factorize_unencoded_columns(fitted) if _is_multiword_text(column)]
    for is_personal in (False, True):
        if columns := [name for name in names if is_personal_column(name, table[name]) == is_personal]:
            max_words = max(1, int(np.clip(table.row_count // 100, 6, 60) / np.sqrt(len(names))))
            yield Words(columns, most=max_words, min_texts=_MIN_PEOPLE_PER_WORD if is_personal else 1)


def build_encoding_steps(fitted: FittedPipeline, category_orders: Mapping[str, Sequence[str]]) -> Iterator[Step]:
    """Yield the steps that encode the date, categorical and text columns that no step of `fitted` has encoded."""
    dataset = fitted.dataset
    expanded_dates = {name for entry in fitted.steps if isinstance(entry.step, DateParts) for name in entry.columns}
    for name in dataset.table.get_names(Kind.DATE):
        if name not in expanded_dates:
            yield DateParts([name], _select_date_parts(dataset, name))
    columns = dict(_factorize_unencoded_columns(fitted))
    repeating = {
        name: column
        for name, column in columns.items()
        if len(column.keys) < 0.95 * dataset.row_count or len(column.keys) <= 2
    }
    if near_unique := [name for name in columns if name not in repeating]:
        yield Frequency(near_unique, replace=False, count_self=False)
    orders = {
        name: _sort_categories_by_target(dataset, column)
        for name, column in repeating.items()
        if _can_order_by_target(dataset, len(column.keys))
    }
    ordered = set(orders)
    orders |= {
        name: list(order)
        for name, order in category_orders.items()
        if name in repeating and set(repeating[name].keys) <= set(order)
    }
    if repeating:
        yield Ordinal(list(repeating), "mean", replace=False, order=orders or None)
    if unordered := [name for name, column in repeating.items() if name not in ordered and len(column.keys) > 3]:
        yield from build_high_cardinality_encoders(unordered)


def build_high_cardinality_encoders(columns: Sequence[str]) -> Iterator[Step]:
    """Yield a frequency encoder and a target encoder for `columns`."""
    yield Frequency(columns, replace=False, count_self=False)
    yield TargetEncode(columns, replace=False, smoothing=2, most_classes=_MAX_ENCODED_CLASSES)


def _select_date_parts(dataset: Dataset, name: str) -> list[DatePartName]:
    parts: list[DatePartName] = ["elapsed", "year", "season", "weekday"]
    if dataset.groups is None:  # if the groups are spans of days, these parts mostly identify the group
        parts += ["month", "day_of_year", "day"]
    if (sample_rows(dataset.table.numbers(name), 7500) % _SECONDS_PER_DAY > 0).any():
        parts.append("hour")
    return parts


def _is_multiword_text(column: FactorizedColumn) -> bool:
    indices = sample_row_indices(len(column.keys), 300).tolist()
    return len(column.keys) > 30 and sum(" " in str(column.keys[index]) for index in indices) > len(indices) / 2


def _can_order_by_target(dataset: Dataset, cardinality: int) -> bool:
    limit = min(_MAX_ORDERED_CARDINALITY, dataset.row_count // _MIN_ROWS_PER_ORDERED_CATEGORY)
    return dataset.class_count <= 2 and 2 < cardinality <= max(_LOW_CARDINALITY, limit)


def _sort_categories_by_target(dataset: Dataset, column: FactorizedColumn) -> list[str]:
    """Return the categories of `column` by smoothed mean target, so that one split can separate low from high."""
    weights = dataset.weights / dataset.weights.mean()
    exposures = weights if dataset.exposure is None else weights * dataset.exposure / dataset.exposure.mean()
    totals, sizes = (
        np.bincount(column.codes, values, column.code_count) for values in (weights * dataset.target, exposures)
    )
    means = (totals + 10 * totals.sum() / sizes.sum()) / (sizes + 10)
    return [str(column.keys[index]) for index in np.argsort(means[1:-1], kind="stable")]
