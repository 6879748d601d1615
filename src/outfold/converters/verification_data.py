"""Synthetic rows for verifying an export, generated from the model's schema, histograms and lookup keys."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from outfold.converters.input_lowering import collect_lookup_keys, has_integer_categories
from outfold.converters.sql_numbers import compute_max_fraction
from outfold.data.date_parsing import MIN_SECONDS
from outfold.data.float_precision import restore_float64
from outfold.data.schema import Column, Role
from outfold.data.special_codes import restore_codes
from outfold.data.table import Kind, Table
from outfold.io.writers import to_frame
from outfold.model.model import Model
from outfold.plan.ops import Contains
from outfold.stats.drift import ColumnHistogram

_ROW_COUNT = 200
_EDGE_CASE_FRACTION = 0.15  # of values: missing values, missing codes, aliases and unseen categories


def generate_verification_frame(model: Model) -> pl.DataFrame:
    """Return deterministic synthetic rows with the required columns and the id columns of `model`."""
    rng, keys = np.random.default_rng(0), collect_lookup_keys(model.additive_model.plan)
    words = [op.word for op in model.additive_model.plan.ops if isinstance(op, Contains) and op.word]

    def generate_series(name: str) -> pl.Series:
        column, histogram = model.schema[name], model.reference_histograms.columns.get(name)
        regular_values, edge_cases = _build_value_pools(column, histogram, keys[name], words)
        pools = (edge_cases if draw < _EDGE_CASE_FRACTION else regular_values for draw in rng.random(_ROW_COUNT))
        values = [pool[int(rng.integers(len(pool)))] for pool in pools]
        series = pl.Series(name, values, pl.String if column.kind in (Kind.CATEGORY, Kind.TEXT) else pl.Float64)
        if column.kind is not Kind.DATE:
            return series
        return (series.round().cast(pl.Int64) * 10**6).cast(pl.Datetime("us", "UTC" if column.has_time_zone else None))

    return _add_empty_id_columns(
        model, pl.DataFrame(list(map(generate_series, model.required_column_names))), _ROW_COUNT
    )


def to_verification_frame(model: Model, table: Table) -> pl.DataFrame:
    """Return a user's `table` with the column types that the ONNX graph of `model` takes."""
    columns = {name: restore_codes(table.numbers(name)) for name in table.columns if model.schema[name].special_codes}
    frame = to_frame(replace(table, columns={**table.columns, **columns})).cast({pl.selectors.numeric(): pl.Float64})
    zoned = (frame[name].dt.replace_time_zone("UTC") for name in frame.columns if model.schema[name].has_time_zone)
    return _add_empty_id_columns(model, frame.with_columns(zoned), table.row_count)


def _add_empty_id_columns(model: Model, frame: pl.DataFrame, row_count: int) -> pl.DataFrame:
    absent_names = [name for name in model.schema.id_names if name not in frame.columns]
    return pl.DataFrame([*frame, *(pl.Series(name, [""] * row_count) for name in absent_names)])


def _build_value_pools(
    column: Column, histogram: ColumnHistogram | None, keys: Iterable[float | str], words: list[str]
) -> tuple[Sequence[object], Sequence[object]]:
    """Return the regular values and the edge cases from which to sample `column`."""
    max_fraction = compute_max_fraction(column)
    if column.role is Role.EXPOSURE:
        return [0.25, 0.5, 1.0] if max_fraction is None else [max_fraction / 10], [0.0]
    if column.role is Role.OFFSET:
        return [-0.5, 0.0, 0.25], [0.0]
    if column.kind in (Kind.CATEGORY, Kind.TEXT):
        categories = column.categories or [f"a {word.strip()} b" for word in words] or ["a"]
        aliases = () if has_integer_categories(column) else column.aliases  # a typed integer has no alias
        tokens = [text for text in (*aliases, *column.missing_tokens) if text == text.strip()]
        return categories, [None, "987654321", f" {categories[0]} ", *tokens[:5]]
    edges = np.array(histogram.edges if histogram and histogram.edges else [0.0])
    grid = edges[0] + (edges[-1] - edges[0] or 1.0) * np.linspace(-0.1, 1.1, 23)
    numeric_keys = [key for key in keys if not isinstance(key, str)]
    numbers = np.array(
        [*edges, *np.floor(edges), *np.ceil(edges), *grid, *numeric_keys[:: len(numeric_keys) // 50 + 1]]
    )
    if max_fraction is not None:
        numbers = numbers.clip(-0.99 * max_fraction, 0.99 * max_fraction)
    if column.is_float32 is False:
        numbers = restore_float64(numbers, column.high_precision_values)
    return numbers.tolist(), [
        None,
        *(code for code in column.missing_codes if column.kind is Kind.NUMBER or code >= MIN_SECONDS),
    ]
