"""Lowering of a rating table to one named CASE for each factor and interaction, which a person can read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import compress

from outfold.converters.expressions import (
    ExpressionNode,
    ExpressionType,
    Operand,
    build_call,
    build_case,
    build_reduction,
    to_expression,
)
from outfold.converters.op_lowering import lower_op
from outfold.model.additive_model import AdditiveModel
from outfold.model.rating_table import RatingTable, RatingTerm
from outfold.plan.ops import MissingCode
from outfold.plan.plan import Plan
from outfold.preprocessing.bands import Bands

type _ColumnNodes = tuple[ExpressionNode, ExpressionNode | None]  # a column's value, and its special code


def lower_rating_table(
    model: AdditiveModel, table: RatingTable, inputs: Mapping[str, ExpressionNode], offset: ExpressionNode | None
) -> tuple[ExpressionNode, dict[str, ExpressionNode]]:
    """Return the raw prediction of `model`, whose only component is `table`, and a scorecard's output `score`."""
    factors = {bands.column: bands for term in table.terms for bands in term.bands}
    columns = {
        name: (
            replace(node, name=f"value_{name}"),
            replace(lower_op(MissingCode("", name), node), name=f"code_{name}") if factors[name].codes else None,
        )
        for name, node in Plan(model.ops, tuple(factors)).run(inputs, lower_op).items()
    }
    (bias,), scale = model.bias, table.score_scale
    if scale is None:
        terms = (replace(_lower_term(t, t.coefficients, columns), name=f"coefficient_{t.name}") for t in table.terms)
        summands = [to_expression(bias), *terms, *([offset] if offset else [])]
        return replace(build_reduction("sum", summands), name="linear_predictor"), {}
    terms = (
        replace(
            _lower_term(term, scale.compute_points(term.coefficients).tolist(), columns), name=f"points_{term.name}"
        )
        for term in table.terms
    )
    base_points = int(scale.compute_scores(bias))
    points = replace(build_reduction("sum", [to_expression(base_points), *terms]), name="total_points")
    points = points - offset * scale.points_per_unit if offset else points
    log_odds = (to_expression(base_points + bias * scale.points_per_unit) - points) / scale.points_per_unit
    return replace(log_odds, name="log_odds"), {"score": build_call("floor", points + 0.5) if offset else points}


def _lower_term(term: RatingTerm, values: Sequence[float], columns: Mapping[str, _ColumnNodes]) -> ExpressionNode:
    """Return the entry of `values` for each row's level. An interaction nests a CASE of its second column."""
    first, second = term.bands[0], term.bands[-1]

    def lower_second_column(level: int) -> Operand:
        row = values[level * second.level_count :][: second.level_count]
        return _lower_bands(second, row.__getitem__, *columns[second.column]) if any(row) else 0.0

    return _lower_bands(first, values.__getitem__ if first is second else lower_second_column, *columns[first.column])


def _lower_bands(
    bands: Bands, lower_level: Callable[[int], Operand], value: ExpressionNode, code: ExpressionNode | None
) -> ExpressionNode:
    """Return the result of `lower_level` for the level of `value`."""
    bands = bands.merge_ranges()
    levels, range_count = bands.levels, bands.range_count
    cases = [*zip(map(code.equals, bands.codes), levels[range_count:], strict=False)] if code else []
    cases += [(value.is_missing(), levels[-1]), *zip((value < cut for cut in bands.cuts), levels, strict=False)]
    for level in sorted(set(levels[: len(bands.categories)])):
        group = list(compress(bands.categories, (other == level for other in levels)))
        cases.append((build_call("is_in", value, data=group, dtype=ExpressionType.BOOLEAN), level))
    default = lower_level(levels[range_count - 1 if range_count else -2])  # the last range, or all other categories
    return build_case([(condition, lower_level(level)) for condition, level in cases], default)
