"""A rating table as a frame, from which a person or another system can compute every prediction."""

from collections.abc import Iterator
from itertools import product
from statistics import NormalDist
from typing import Any

import polars as pl

from outfold.data.schema import Role
from outfold.data.special_codes import format_code
from outfold.losses.link import Link
from outfold.model.rating_table import RatingTable, RatingTerm, ScoreScale
from outfold.model.state import ModelState
from outfold.preprocessing.bands import Bands

_Z_SCORE = NormalDist().inv_cdf(0.975)
_LIST_SEPARATOR = " | "
_ESTIMATE_SCHEMA = dict.fromkeys(("exposure", "actual", "expected", "coefficient", "standard_error"), pl.Float64)
_RULE_SCHEMA = {
    "type": pl.String,
    "level": pl.Int64,
    "from": pl.Float64,
    "to": pl.Float64,
    **dict.fromkeys(("missing_values", "first_factor", "first_band", "first_levels"), pl.String),
    **dict.fromkeys(("second_factor", "second_band", "second_levels"), pl.String),
    **dict.fromkeys(("min_prediction", "max_prediction"), pl.Float64),
    "note": pl.String,
}
_PREDICTION_BY_LINK = {
    Link.IDENTITY: "The prediction is S",
    Link.LOG: "The prediction is exp(S), the product of the relativities",
    Link.LOG1P: "The prediction is exp(S) - 1, and at least 0",
    Link.LOGIT: "The probability of {positive!r} is 1 / (1 + exp(-S))",
}


def build_rating_frame(model: ModelState, table: RatingTable) -> pl.DataFrame:
    """Return the base, the bands and the interaction cells of `table`, the only component of `model`."""
    rows = [_build_base_row(model, table)]
    for term in table.terms:
        rules = _describe_bands(model, term.bands[0]) if len(term.bands) == 1 else _describe_cells(table, term)
        levels = term.row_levels.tolist()
        estimates = ([values[level] for level in levels] for values in (term.coefficients, term.standard_errors))
        for rule, *values in zip(rules, term.exposure, term.actual, term.expected, *estimates, strict=True):
            rows.append({"factor": term.name, **dict(zip(_ESTIMATE_SCHEMA, values, strict=True)), **rule})
    frame = pl.DataFrame(rows, {"factor": pl.String, "band": pl.String, **_ESTIMATE_SCHEMA, **_RULE_SCHEMA})
    columns = _compute_points(frame, table.score_scale) if table.score_scale else _compute_relativities(model)
    rule_names = (name for name in _RULE_SCHEMA if name in ("level", "from", "to") or frame[name].count())
    return frame.select("factor", "band", *columns, *rule_names)


def _compute_relativities(model: ModelState) -> list[pl.Expr]:
    """Return the estimates of a GLM. Under the identity link, a relativity is the amount to add."""
    coefficient, margin = pl.col("coefficient"), _Z_SCORE * pl.col("standard_error")
    columns = {"relativity": coefficient, "lower": coefficient - margin, "upper": coefficient + margin}
    return [
        pl.col(list(_ESTIMATE_SCHEMA)),
        *((values if model.link is Link.IDENTITY else values.exp()).alias(name) for name, values in columns.items()),
    ]


def _compute_points(frame: pl.DataFrame, scale: ScoreScale) -> list[pl.Expr]:
    """Return the counts, the WoE with its interval, the information value and the points of a scorecard."""
    count, bads, coefficients = pl.col("exposure"), pl.col("actual"), frame["coefficient"].to_numpy()
    goods = count - bads
    woe = _compute_woe(goods, bads)
    margin, points = _Z_SCORE * (1 / goods + 1 / bads).sqrt(), scale.compute_points(coefficients)
    points[0] = scale.compute_scores(coefficients[0])
    columns = {
        "count": count,
        "goods": goods,
        "bads": bads,
        "bad_rate": (bads / count).fill_nan(None),
        "woe": woe,
        "iv": ((goods / goods.first() - bads / bads.first()) * woe).fill_null(0),
        "points": pl.lit(pl.Series(points)),
        "lower": woe - margin,
        "upper": woe + margin,
        "level_woe": _compute_woe(goods.sum().over("factor", "level"), bads.sum().over("factor", "level")),
        "coefficient": pl.col("coefficient"),
    }
    return [values.alias(name) for name, values in columns.items()]


def _compute_woe(goods: pl.Expr, bads: pl.Expr) -> pl.Expr:
    """Return the WoE of each row against the totals in the base row, or null where it is infinite."""
    return pl.when(goods > 0, bads > 0).then((goods / goods.first() / (bads / bads.first())).log())


def _build_base_row(model: ModelState, table: RatingTable) -> dict[str, Any]:
    estimates = (*table.totals, model.additive_model.bias[0], table.base_standard_error)
    return dict(zip(_ESTIMATE_SCHEMA, estimates, strict=True)) | {
        **dict.fromkeys(("factor", "band", "type"), "base"),
        **dict(zip(("min_prediction", "max_prediction"), model.bounds, strict=True)),
        "note": " ".join(_generate_notes(model, table)),
    }


def _generate_notes(model: ModelState, table: RatingTable) -> Iterator[str]:
    positive, scale = model.target.labels[-1] if model.target.labels else None, table.score_scale
    if scale:
        yield f"The score is the base plus each factor's points. A bad is {positive!r}."
        yield f"A score of {scale.base_score:g} means {scale.base_odds:g} goods to 1 bad."
        yield f"Each {scale.pdo:g} points double the odds."
    yield f"S is the base plus each factor's coefficient. {_PREDICTION_BY_LINK[model.link].format(positive=positive)}."
    if name := model.schema.get_name_by_role(Role.OFFSET):
        yield f"Add the offset {name!r} to S."
    if name := model.schema.get_name_by_role(Role.EXPOSURE):
        yield f"That is per unit of {name!r}."
    if table.off_balance != 1:
        yield f"The base includes an off-balance factor of {table.off_balance:.9g}, which makes the totals equal."
    yield "The 95% intervals take the bands as given, so they are too narrow for bands selected on the same rows."


def _describe_bands(model: ModelState, bands: Bands) -> list[dict[str, Any]]:
    descriptions = zip(bands.labels, bands.band_types, bands.levels, strict=True)
    rules: list[dict[str, Any]] = [
        {"band": text, "type": kind, "level": level + 1} for text, kind, level in descriptions
    ]
    for rule, low, high in zip(rules[: bands.range_count], (None, *bands.cuts), (*bands.cuts, None), strict=False):
        rule |= {"from": low, "to": high}
    for column in (column for column in model.schema if column.name == bands.column):  # a step's output has none
        codes = (format_code(code, column.kind) for code in column.missing_codes if code not in bands.codes)
        rules[-1]["missing_values"] = _LIST_SEPARATOR.join([*codes, *column.missing_tokens]) or None
    return rules


def _describe_cells(table: RatingTable, term: RatingTerm) -> Iterator[dict[str, Any]]:
    factors = {factor.name: factor for factor in table.terms[: len(table.input_names)]}
    first, second = ([*_describe_groups(bands, factors[bands.column])] for bands in term.bands)
    for (first_label, first_levels), (second_label, second_levels) in product(first, second):
        yield {
            "band": f"{first_label} x {second_label}",
            "type": "interaction",
            "first_factor": term.bands[0].column,
            "first_band": first_label,
            "first_levels": first_levels,
            "second_factor": term.bands[1].column,
            "second_band": second_label,
            "second_levels": second_levels,
        }


def _describe_groups(groups: Bands, factor: RatingTerm) -> Iterator[tuple[str, str]]:
    """Yield the labels of the non-empty bands in each level of `groups`, and its levels of `factor`."""
    merged = groups.merge_ranges()
    empty = {label for label, exposure in zip(groups.labels, factor.exposure, strict=True) if not exposure}
    pairs = list(zip(factor.bands[0].levels, groups.levels, strict=True))
    for group in range(groups.level_count):
        labels = [label for label, level in zip(merged.labels, merged.levels, strict=True) if level == group]
        labels = [label for label in labels if label not in empty] or labels
        levels = {level + 1 for level, other in pairs if other == group}
        yield _LIST_SEPARATOR.join(labels), _LIST_SEPARATOR.join(map(str, sorted(levels)))
