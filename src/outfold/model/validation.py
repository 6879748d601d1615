"""Consistency checks of a loaded model. The kernels do not check bounds, so every model file must pass these."""

from functools import partial

import numpy as np

from outfold.data.schema import SCORING_ROLES
from outfold.data.table import Kind
from outfold.data.target import Task
from outfold.losses.link import Link
from outfold.model.additive_model import AdditiveModel
from outfold.model.bounds import UNBOUNDED
from outfold.model.component import check_condition
from outfold.model.conformal import PREDICTION_COLUMN
from outfold.model.members import validate_members
from outfold.model.state import ModelState
from outfold.plan import ops

_TEXT_KINDS = (Kind.CATEGORY, Kind.TEXT)


def validate_model(model: ModelState) -> None:
    """Raise ValueError that names the first inconsistent part of `model`."""
    schema, target, class_count = model.schema, model.target, len(model.target.labels)
    check_condition(len({column.name for column in schema}) == len(schema.columns), "a column name is duplicated")
    for name in schema.get_names_by_role(*SCORING_ROLES):
        check_condition(schema[name].kind is Kind.NUMBER, f"the {schema[name].role} {name!r} is not numeric")
    is_consistent = {
        Task.BINARY: model.link is Link.LOGIT and class_count == 2,
        Task.MULTICLASS: model.link is Link.SOFTMAX and class_count >= 2,
        Task.REGRESSION: model.link not in (Link.LOGIT, Link.SOFTMAX) and not class_count,
    }[target.task]
    check_condition(is_consistent, f"a {target.task} task cannot have the link {model.link} and {class_count} classes")
    check_condition(len(set(target.probability_columns)) == class_count, "a class label is duplicated")
    check_condition(len(set(map(type, target.labels))) <= 1, "the class labels have mixed types")
    output_count, (low, high) = class_count if model.link is Link.SOFTMAX else 1, model.bounds
    check_condition(len(model.baseline) == output_count, "the baseline does not match the number of outputs")
    check_condition(0 <= model.threshold <= 1, f"the threshold {model.threshold} is not between 0 and 1")
    if cuts := list(model.ordinal_thresholds):
        is_valid = model.link is Link.SOFTMAX and len(cuts) == class_count - 1 and cuts == sorted(cuts)
        check_condition(is_valid, "the ordinal thresholds are not ascending, or do not match the classes")
    check_condition(not class_count or model.bounds == UNBOUNDED, "a classifier cannot have bounds")
    check_condition(low is None or high is None or low <= high, f"the bounds {model.bounds} are reversed")
    is_text = {column.name: column.kind in _TEXT_KINDS for column in schema if column.keep}
    _validate_additive_model(model.additive_model, is_text, output_count)
    validate_members(model.additive_model, model.members)
    if model.intervals is not None:
        _validate_additive_model(model.intervals.scale_model, is_text | {PREDICTION_COLUMN: False}, 1)
    for name, histogram in model.reference_histograms.columns.items():
        has_text = histogram.kind in _TEXT_KINDS
        is_consistent = is_text.get(name) == has_text and not (histogram.edges if has_text else histogram.categories)
        check_condition(is_consistent, f"the histogram of {name!r} does not match the column")
    for index, reference in model.score_references.items():
        is_consistent = index in range(class_count or 1) and reference.matches_histograms(model.reference_histograms)
        check_condition(is_consistent, f"the score reference {index} does not match the classes or the histograms")


def _validate_additive_model(model: AdditiveModel, is_text: dict[str, bool], output_count: int) -> None:
    check_condition(len(model.bias) == output_count, "the bias does not match the number of outputs")
    for component in model.components:
        component.validate()
        check_condition(component.output_count == output_count, "a component has the wrong number of outputs")
    for name in model.plan.inputs:
        check_condition(name in is_text, f"the plan reads {name!r}, which is not an input")
    for name, is_text_output in model.plan.run(is_text, _validate_op).items():
        check_condition(not is_text_output, f"the plan output {name!r} is not numeric")


def _validate_op(op: ops.Op, is_text: bool, *are_others_text: bool) -> bool:
    """Check `op` against the types of its inputs, and return whether its output is text."""
    check = partial(check_condition, message=f"the {ops.OP_NAMES[type(op)]} op on {op.source!r} is invalid")
    for name, value in vars(op).items():
        if isinstance(value, np.ndarray):
            check(value.ndim == 1 and (name == "values" or bool(np.isfinite(value).all())))
        elif isinstance(value, tuple):
            check(isinstance(op, ops.Lookup | ops.Combine))
            check(set(map(type, value)) <= ({str, type(None)} if name == "values" else {str}))
    match op:
        case ops.Fill() | ops.Flag():
            check(op.value is None or isinstance(op.value, str) == is_text)
            return is_text and isinstance(op, ops.Fill)
        case ops.Lookup():
            check(not len(op.keys) or isinstance(op.keys, tuple) == is_text)
            return op.has_text_output
        case ops.TextStat() | ops.Contains():
            check(is_text)
        case ops.Hash():
            check(op.buckets < 2**53)
        case ops.Unary(function="round"):
            check(not is_text and abs(op.parameter) < 400)
        case _:
            check(not is_text and not any(are_others_text))
    return False
