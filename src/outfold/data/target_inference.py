"""Inference of the target's task and classes, and parsing of its values."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from outfold.data.column_options import ColumnDeclaration
from outfold.data.column_parsing import count_categories_by_name, parse_numbers
from outfold.data.decimal_marks import detect_table_mark
from outfold.data.distinct_values import count_distinct_numbers
from outfold.data.factorization import factorize_series
from outfold.data.format_inference import infer_number_format
from outfold.data.limits import MAX_CLASSES
from outfold.data.missing_codes import parse_missing_codes
from outfold.data.raw_table import RawTable, cast_to_string, has_string_dtype
from outfold.data.scalar_parsing import format_scalar, is_missing_token, normalize_category, parse_boolean, parse_number
from outfold.data.schema import Role
from outfold.data.schema_inference import add_column_to_errors, infer_kind_and_parse
from outfold.data.table import Array, Kind
from outfold.data.target import Label, Target, Task
from outfold.data.vocabulary import Vocabulary, build_category_mapping
from outfold.exceptions import DataError, LimitError, OptionError, build_unknown_name_error, format_names

EXPLICIT_TASK_REASON = "as asked"
_MAX_INTEGER_CLASSES = 20


def infer_target(
    raw_table: RawTable,
    name: str,
    task: Task | str | None = None,
    positive: object = None,
    missing_tokens: tuple[str, ...] = (),
) -> Target:
    """Infer the task and classes of the column `name`, subject to `task`, `positive` and `missing_tokens`."""
    name = raw_table.resolve_column_name(name)
    missing_tokens = tuple(normalize_category(str(token)) for token in missing_tokens)
    if task is not None and task not in list(Task):
        raise build_unknown_name_error("task", task, Task)
    raw_table.check_not_empty()
    raw_table = _mask_target_codes(raw_table, name)
    with add_column_to_errors(name):
        kind, parsed = infer_kind_and_parse(raw_table, ColumnDeclaration(name, Role.TARGET), missing_tokens)
    if kind is Kind.DATE and task in (None, Task.REGRESSION):
        raise DataError(f"The target {name!r} contains dates. Predict a number, such as the days from another date.")
    if kind is Kind.NUMBER or task == Task.REGRESSION:
        numbers = _parse_numeric_target(
            raw_table, name, missing_tokens, parsed.decimal_mark, strict=kind is not Kind.NUMBER
        )
        values, counts = count_distinct_numbers(numbers)
        _check_not_constant(name, [f"{value:g}" for value in values[:2]])
        resolved_task, reason = (Task(task), EXPLICIT_TASK_REASON) if task else _infer_numeric_task(values, counts)
        if resolved_task is Task.REGRESSION:
            if positive is not None:
                raise OptionError(f"`positive=` needs a target with two classes, but {name!r} is a regression target.")
            return Target(name, resolved_task, (), reason, missing_tokens, parsed.decimal_mark)
        _check_class_count(name, len(values))
        class_counts = dict(zip(_build_numeric_labels(raw_table.columns[name], values), counts.tolist(), strict=True))
    else:
        class_counts = _count_classes(raw_table.columns[name], missing_tokens)
        _check_not_constant(name, list(class_counts))
        _check_class_count(name, len(class_counts))
        reason = EXPLICIT_TASK_REASON if task else f"the target has {len(class_counts)} labels"
    if len(class_counts) == 2 and task != Task.MULTICLASS:
        return Target(name, Task.BINARY, _order_binary_labels(class_counts, positive), reason, missing_tokens)
    if task == Task.BINARY or positive is not None:
        raise DataError(
            f"A binary task needs two classes, but {name!r} has {len(class_counts)}: {format_names(class_counts)}. "
            'Correct the labels, or pass `task="multiclass"` without `positive=`.'
        )
    return Target(name, Task.MULTICLASS, tuple(class_counts), reason, missing_tokens)


def parse_target_values(raw_table: RawTable, target: Target) -> Array:
    """Return the class index or regression value of each row as float64, with NaN where it is missing or infinite."""
    name = raw_table.resolve_column_name(target.name)
    raw_table = _mask_target_codes(raw_table, name)
    if target.task is Task.REGRESSION:
        return _parse_numeric_target(raw_table, name, target.missing_tokens, target.decimal_mark, strict=False)
    values = factorize_series(raw_table.columns[name])
    indices = _find_class_indices(target.labels, values.categories, target.missing_tokens, raw_table.decimal_mark)
    if unknown_labels := [text for text, index in zip(values.categories, indices, strict=True) if index is None]:
        raise DataError(
            f"The target {name!r} contains {format_names(text[:40] for text in unknown_labels)}, but its classes are "
            f"{format_names(target.labels, 12)}. Correct these values, or declare them with `missing=`."
        )
    return np.array([*indices, np.nan], np.float64).take(values.codes)


def _mask_target_codes(raw_table: RawTable, name: str) -> RawTable:
    return replace(raw_table, columns=raw_table.columns | {name: raw_table.mask_missing_codes(name)})


def _find_class_indices(
    labels: tuple[Label, ...], texts: Sequence[str], missing_tokens: tuple[str, ...], decimal_mark: str | None
) -> list[float | None]:
    """Return the index in `labels` of each of `texts`: NaN if it is missing, and None if it is unknown."""
    index_by_category = {normalize_category(format_scalar(label) or ""): index for index, label in enumerate(labels)}
    index_by_value = {float(label): index for index, label in enumerate(labels) if not isinstance(label, str)}
    vocabulary = Vocabulary(index_by_category, {}, missing_tokens, has_missing=True)

    def find_class_index(text: str) -> float | None:
        category = vocabulary.match_category(text, decimal_mark)
        if category in index_by_category:
            return index_by_category[category]
        if category is None or (index_by_value and is_missing_token(category)):
            return np.nan
        number = parse_number(category, decimal_mark) if index_by_value else None
        return None if number is None else index_by_value.get(number)

    return [find_class_index(text) for text in texts]


def _parse_numeric_target(
    raw_table: RawTable, name: str, missing_tokens: tuple[str, ...], training_mark: str | None, strict: bool
) -> Array:
    decimal_mark = raw_table.decimal_mark
    if not raw_table.is_decimal_mark_final and training_mark not in (None, decimal_mark):
        decimal_mark = detect_table_mark(raw_table, [name]) or training_mark
    series = raw_table.columns[name]
    number_format = infer_number_format(cast_to_string(series)) if has_string_dtype(series) else ""
    with add_column_to_errors(name):
        parsed = parse_numbers(series, decimal_mark, number_format)
    numbers = np.array(parsed.values, np.float64)
    numbers[np.isin(numbers, parse_missing_codes(missing_tokens))] = np.nan
    failure_counts = parsed.count_failures(missing_tokens)
    if failure_counts and (strict or sum(failure_counts.values()) > np.count_nonzero(~np.isnan(numbers))):
        raise DataError(
            f"Regression needs numbers, but the target {name!r} contains "
            f"{format_names(text[:40] for text in failure_counts)}."
        )
    return numbers


def _build_numeric_labels(series: pl.Series, values: Array) -> list[Label]:
    """Return `values` as integer labels, unless they have fractions or `series` formats them as `1.0`."""
    has_decimal_point = (
        series.dtype.is_float() or cast_to_string(series.head(1000)).str.contains(r"\d\.0\s*$").mean() == 1
    )
    is_integer = not has_decimal_point and bool((values == np.floor(values)).all())
    return [int(value) if is_integer else float(value) for value in values]


def _count_classes(series: pl.Series, missing_tokens: tuple[str, ...]) -> dict[Label, int]:
    counts = count_categories_by_name(factorize_series(series))
    category_by_text = build_category_mapping(counts, missing_tokens)
    categories = {category for category in category_by_text.values() if category is not None}
    if len(categories) == 3 and "NA" in categories and set(map(parse_boolean, categories)) == {True, False, None}:
        category_by_text = build_category_mapping(counts, (*missing_tokens, "NA"))  # yes, no and NA
    class_counts: dict[str, int] = {}
    label_by_category: dict[str, str] = {}
    for text in sorted(counts, key=counts.__getitem__, reverse=True):
        if (category := category_by_text[text]) is not None:
            class_counts[category] = class_counts.get(category, 0) + counts[text]
            label_by_category.setdefault(category, text.strip() if category in ("true", "false") else category)
    if series.dtype == pl.Boolean:
        return {category == "true": class_counts[category] for category in sorted(class_counts)}
    if series.dtype.is_integer():
        return {int(category): class_counts[category] for category in sorted(class_counts, key=int)}
    return {
        label_by_category[category]: class_counts[category]
        for category in sorted(class_counts, key=_compute_natural_sort_key)
    }


def _compute_natural_sort_key(label: str) -> list[str]:
    return [*(part.zfill(30) if part.isdigit() else part for part in re.split(r"(\d+)", label)), label]


def _infer_numeric_task(values: Array, counts: Array) -> tuple[Task, str]:
    """Return the task for the distinct `values`, and a reason that names the override if the task is ambiguous."""
    if len(values) == 2:
        return Task.BINARY, "the target has two values"
    if (values != np.floor(values)).any():
        return Task.REGRESSION, "the target has fractions"
    description = f"the target has {len(values):,} distinct integers from {values[0]:,.0f} to {values[-1]:,.0f}"
    if len(values) > _MAX_INTEGER_CLASSES or counts.sum() < 3 * len(values):
        return Task.REGRESSION, description
    has_decaying_tail = (
        counts[-1] * 20 < counts[:2].max() == counts.max() and counts[-1] <= counts[-2] and len(values) > 4
    )
    if values[0] == 0 and (has_decaying_tail or (len(values) > 6 and counts[-1] * 20 < counts.max() > 5 * counts[-2])):
        return Task.REGRESSION, f"{description}, distributed like counts; for classes, pass --task multiclass"
    if len(values) > 10 and values[-1] - values[0] >= 2 * len(values):
        return Task.REGRESSION, f"{description}; for classes, pass --task multiclass"
    return Task.MULTICLASS, f"{description}, treated as classes; for amounts or ratings, pass --task regression"


def _order_binary_labels(class_counts: dict[Label, int], positive: object) -> tuple[Label, ...]:
    labels = tuple(class_counts)
    if positive is not None:
        index = _find_class_indices(labels, [format_scalar(positive) or ""], (), ".")[0]
        if index not in (0, 1):
            raise build_unknown_name_error("class", positive, map(str, labels))
        positive_label = labels[int(index)]
    else:
        true_labels = [
            label for label in labels if parse_boolean(str(label)) and not _is_non_boolean_letter(label, labels)
        ]
        if {str(label).casefold() for label in labels} == {"good", "bad"}:
            true_labels = [label for label in labels if str(label).casefold() == "bad"]
        positive_label = true_labels[0] if true_labels else min(reversed(labels), key=class_counts.__getitem__)
    return labels if positive_label is labels[1] else labels[::-1]


def _is_non_boolean_letter(label: Label, labels: tuple[Label, ...]) -> bool:
    """Return whether `label` is a letter rather than a boolean: `Y` is true with `N`, but not with `X`."""
    return str(label).lower() in ("y", "t") and None in (parse_boolean(str(other)) for other in labels)


def _check_not_constant(name: str, values: Sequence[Label]) -> None:
    if len(values) < 2:
        problem = f"is constant: every value is {values[0]!r}" if values else "is empty"
        raise DataError(f"The target {name!r} {problem}, so no model can be fitted. Check `target=`.")


def _check_class_count(name: str, class_count: int) -> None:
    if class_count > MAX_CLASSES:
        raise LimitError(
            f"The target {name!r} has {class_count:,} classes, and the limit is {MAX_CLASSES:,}. "
            "Check `target=`, or merge the rare classes."
        )
