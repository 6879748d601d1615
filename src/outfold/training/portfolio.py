"""The default learners of each effort, in racing order: a likely leader comes first, so that others can be pruned."""

from dataclasses import replace
from typing import Any

from outfold.learners.config import Learner, ProblemSize

type Portfolio = list[tuple[Learner, bool]]  # each with whether it suits the problem; if not, it runs only on request

_LOW_ROUND_COST = 6e5  # below this, the effort `fast` has time for more learners
_MIN_WIDE_TABLE_COLUMNS = 80
_MAX_MLP_COLUMNS = 300
_MAX_EXTRA_TREES_COST = 2e6  # of a round, per output
_MAX_BOOSTING_COST, _MANY_CLASSES = 2e8, 10  # above both, a network alone is many times faster
_MIN_FINELY_BINNED_ROWS = 30_000
_MIN_LONG_TABLE_ROWS = 240_000
_BAGGING = {"bagging_fraction": 0.8, "bagging_freq": 1}
_LINEAR = Learner("linear", "linear")


def build_fast_portfolio(size: ProblemSize) -> Portfolio:
    """Return the learners of the effort `fast` for a problem of `size`."""
    is_cheap = size.round_cost < _LOW_ROUND_COST
    if size.row_count > _MIN_LONG_TABLE_ROWS:
        boosters = [replace(build_default_booster(size), name="lightgbm_fast", features="derived")]
    else:
        leaf_size = max(10, size.row_count // 1000)
        boosters = [
            _build_booster(size, "extra_trees", leaves=24, leaf_size=leaf_size, columns=0.4, l2=2, extra_trees=True)
        ]
        if size.output_count == 1 and not is_cheap:  # random thresholds miss a sharp edge
            boosters.append(build_default_booster(size))
    suits_mlp = size.column_count <= _MAX_MLP_COLUMNS and (is_cheap or size.output_count > 2)
    return [
        (_build_mlp(size, max_steps=700, learning_rate=0.007), suits_mlp),
        *((booster, True) for booster in boosters),
        (_LINEAR, is_cheap or size.column_count >= _MIN_WIDE_TABLE_COLUMNS),
    ]


def build_balanced_portfolio(size: ProblemSize) -> Portfolio:
    """Return the learners of the effort `balanced` for a problem of `size`."""
    suits_mlp, refits = size.column_count <= _MAX_MLP_COLUMNS, 1 if size.is_costly else 2
    suits_boosting = not suits_mlp or size.round_cost < _MAX_BOOSTING_COST or size.output_count <= _MANY_CLASSES
    small_leaf_size = max(20, min(size.row_count // 150, 1500))
    small = _build_booster(
        size, "small", rate=0.08, leaves=7, leaf_size=small_leaf_size, columns=0.3, l2=10, **_BAGGING
    )
    suits_all = size.output_count == 1 or not size.is_costly
    plain = _build_booster(size, "plain", rate=0.05, leaves=31, leaf_size=20, columns=0.5, **_BAGGING)
    shallow = _build_booster(
        size,
        "shallow",
        rate=0.16,
        leaves=3,
        leaf_size=max(20, size.row_count // 1000),
        columns=0.05,
        l2=10,
        bagging_fraction=0.5,
        bagging_freq=1,
    )
    return [
        (_build_booster(size, "extra_trees", leaves=48, leaf_size=10, columns=0.5, extra_trees=True), suits_boosting),
        (_build_periodic_mlp(size, "periodic", max_steps=5000, refits=refits), suits_mlp and not size.is_costly),
        (_build_mlp(size, max_steps=8000, refits=refits), suits_mlp),
        (replace(plain, features="plain"), not size.is_costly),
        (small, size.output_count == 1),
        (shallow, size.column_count >= _MIN_WIDE_TABLE_COLUMNS and size.output_count == 1),
        (_build_extra_trees(size, node_count=200_000), _suits_extra_trees(size)),
        (_LINEAR, suits_all),
    ]


def build_best_portfolio(size: ProblemSize) -> Portfolio:
    """Return the learners of the effort `best` for a problem of `size`."""
    suits_mlp, refits = size.column_count <= _MAX_MLP_COLUMNS, 1 if size.is_costly else 3
    boosters = [entry for entry in build_balanced_portfolio(size) if entry[0].kind == "lightgbm"]
    deep = _build_booster(size, "deep", rate=0.07, leaves=160, leaf_size=3, columns=0.5, l2=0.1, extra_trees=True)
    networks = [
        _build_periodic_mlp(size, "periodic", max_steps=12_000, refits=refits),
        _build_mlp(size, max_steps=20_000, refits=refits),
        _build_periodic_mlp(
            size, "low_frequency", max_steps=12_000, refits=refits, frequency=0.08, learning_rate=0.01, lasso=0.15
        ),
        _build_periodic_mlp(size, "high_frequency", max_steps=12_000, refits=refits, frequency=1.0),
    ]
    return [
        *((network, suits_mlp) for network in networks),
        *boosters,
        (deep, not size.is_classification and not size.is_costly),
        (_build_extra_trees(size, node_count=400_000), _suits_extra_trees(size)),
        (_LINEAR, True),
    ]


def build_default_booster(size: ProblemSize) -> Learner:
    """Return the booster that gains most in its first rounds."""
    booster = _build_booster(size, "default", leaves=16, leaf_size=max(20, size.row_count // 500), columns=0.5, l2=5)
    return replace(booster, features="plain")


def _build_booster(
    size: ProblemSize,
    name: str,
    *,
    leaves: int,
    leaf_size: int,
    columns: float,
    rate: float = 0.06,
    l2: float = 1,
    **others: Any,
) -> Learner:
    parameters = {
        "learning_rate": size.scale_learning_rate(rate),
        "num_leaves": leaves,
        "min_data_in_leaf": size.limit_min_leaf_size(leaf_size),
        "feature_fraction": size.adjust_feature_fraction(columns),
        "lambda_l2": l2 if size.row_count > 300 else min(l2, 1),
    }
    if size.is_costly and size.row_count < _MIN_FINELY_BINNED_ROWS:  # scanning the histograms then takes most time
        parameters["max_bin"] = 63
    hasten_after = round(150 / size.learning_rate_multiplier)
    return Learner(f"lightgbm_{name}", parameters=parameters | others, hasten_after=hasten_after)


def _suits_extra_trees(size: ProblemSize) -> bool:
    return size.round_cost <= _MAX_EXTRA_TREES_COST * size.output_count


def _build_extra_trees(size: ProblemSize, node_count: int) -> Learner:
    """Return extra trees with at most about `node_count` nodes, which bounds the cost of scoring and exports."""
    min_split_rows = 2 + size.row_count // 4000
    affordable_count = node_count * min(
        min_split_rows / (2 * size.row_count), 100 * size.output_count**0.5 / size.round_cost
    )
    tree_count = min(max(int(affordable_count / 2), 16), 40)
    parameters = {"min_split_rows": min_split_rows, "feature_fraction": 0.3 if size.is_costly else 0.5}
    return Learner("extra_trees", "extra_trees", parameters=parameters, rounds=tree_count, refits=2)


def _build_mlp(size: ProblemSize, max_steps: int, learning_rate: float | None = None, refits: int = 1) -> Learner:
    batch_size, default_rate = (128, 0.003) if size.row_count < 30_000 else (512, 0.005)
    parameters = {"batch": batch_size, "learning_rate": learning_rate or default_rate, "most_steps": max_steps}
    return Learner("network", "network", parameters=parameters, refits=refits)


def _build_periodic_mlp(size: ProblemSize, name: str, *, max_steps: int, refits: int, **others: Any) -> Learner:
    batch_size = 64 * 2 ** sum(size.row_count > limit for limit in (3500, 10_000, 30_000))
    parameters = {
        "activation": "hard_swish",
        "frequency": 0.3,
        "width": min(batch_size, 96),
        "batch": batch_size,
        "learning_rate": 0.005,
        "lasso": 0.4,
        "most_steps": max_steps,
    }
    return Learner(f"network_{name}", "network", parameters=parameters | others, refits=refits)
