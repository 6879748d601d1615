"""Lowering of a model to expressions, from the original columns to the output columns of `predict`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import singledispatch

from outfold.converters.expressions import (
    ExpressionNode,
    ExpressionType,
    build_call,
    build_case,
    build_reduction,
    to_expression,
)
from outfold.converters.input_lowering import lower_model_inputs
from outfold.converters.op_lowering import build_exp, lower_op
from outfold.converters.rating_lowering import lower_rating_table
from outfold.data.schema import Role
from outfold.exceptions import OptionError
from outfold.losses.link import MAX_EXPONENT, Link
from outfold.model.additive_model import AdditiveModel
from outfold.model.component import Component
from outfold.model.mlp import MultilayerPerceptron
from outfold.model.model import Model
from outfold.model.outputs import resolve_id_names
from outfold.model.rating_table import get_rating_table
from outfold.model.terms import TermSum
from outfold.model.tree_component import TreeSum

type Summands = Iterator[tuple[int, ExpressionNode]]  # each with the index of the output that it is added to


def lower_model(model: Model) -> dict[str, ExpressionNode]:
    """Return an expression for each output column of `model.predict`, except the ids."""
    inputs, offset_name = lower_model_inputs(model), model.schema.get_name_by_role(Role.OFFSET)
    offset = None if offset_name is None else inputs[offset_name]
    if table := get_rating_table(model.additive_model):
        score, extra_outputs = lower_rating_table(model.additive_model, table, inputs, offset)
        return _lower_outputs(model, [score], inputs) | extra_outputs
    scores = _lower_additive_model(model.additive_model, inputs)
    return _lower_outputs(model, scores if offset is None else [scores[0] + offset], inputs)


def _lower_outputs(
    model: Model, scores: list[ExpressionNode], inputs: Mapping[str, ExpressionNode]
) -> dict[str, ExpressionNode]:
    """Return the outputs of `model` for its raw predictions `scores`."""
    if model.link is Link.SOFTMAX:
        max_score = build_reduction("greatest", scores)
        exponentials = [build_exp(score - max_score) for score in scores]
        total = build_reduction("sum", exponentials)
        probabilities = [exponential / total for exponential in exponentials]
        cases = [(score.equals(max_score), index) for index, score in enumerate(scores)]
        if not model.ordinal_thresholds:
            return _build_class_outputs(model, build_case(cases, None), probabilities)
        expected = build_reduction("sum", [probability * index for index, probability in enumerate(probabilities)])
        cases = [(expected > threshold, index) for index, threshold in enumerate(model.ordinal_thresholds, 1)]
        return _build_class_outputs(model, build_case(cases[::-1], 0), probabilities)
    score = scores[0] if model.link is Link.IDENTITY else scores[0].clip(-MAX_EXPONENT, MAX_EXPONENT)
    if model.link is Link.LOGIT:
        probabilities = [to_expression(1) / (build_call("exp", exponent) + 1) for exponent in (score, -score)]
        return _build_class_outputs(model, build_case([(probabilities[1] > model.threshold, 1)], 0), probabilities)
    response = score if model.link is Link.IDENTITY else build_call("exp", score)
    response = ((response - 1).clip(0, None) if model.link is Link.LOG1P else response).clip(*model.bounds)
    if (exposure_name := model.schema.get_name_by_role(Role.EXPOSURE)) is None:
        return {"prediction": response}
    return {"prediction": response * inputs[exposure_name].mask_where(inputs[exposure_name] < 0), "rate": response}


def prepend_id_outputs(model: Model, outputs: dict[str, ExpressionNode]) -> dict[str, ExpressionNode]:
    """Return `outputs` preceded by the id columns of `model`."""
    aliases = resolve_id_names(model.schema.id_names, outputs)
    return {
        alias: build_call("id", data=name, dtype=ExpressionType.OPAQUE) for name, alias in aliases.items()
    } | outputs


def _build_class_outputs(
    model: Model, class_index: ExpressionNode, probabilities: list[ExpressionNode]
) -> dict[str, ExpressionNode]:
    label = build_call("label", class_index, data=model.target.labels, dtype=ExpressionType.OPAQUE)
    return {"prediction": label, **dict(zip(model.target.probability_columns, probabilities, strict=True))}


def _lower_additive_model(model: AdditiveModel, inputs: Mapping[str, ExpressionNode]) -> list[ExpressionNode]:
    """Return the raw prediction for each output of `model`."""
    columns, summands = model.plan.run(inputs, lower_op), [[to_expression(bias)] for bias in model.bias]
    for component in model.components:
        for output_index, summand in lower_component(component, [columns[name] for name in component.input_names]):
            summands[output_index].append(summand)
    return [build_reduction("sum", operands) for operands in summands]


@singledispatch
def lower_component(component: Component, inputs: list[ExpressionNode]) -> Summands:
    """Yield the summands of `component`, given the expressions `inputs` for its `input_names`.

    To export a new `Component` subclass, register a function for it with `lower_component.register`.
    """
    raise OptionError(
        f"Cannot export the model: no converter is registered for its component type {type(component).__name__!r}. "
        "Refit with another `learner=`, or register a converter with lower_component.register."
    )


@lower_component.register
def _lower_term_sum(component: TermSum, inputs: list[ExpressionNode]) -> Summands:
    return zip(
        component.output_indices, map(_scale_expression, inputs, component.coefficients, strict=True), strict=True
    )


@lower_component.register
def _lower_tree_sum(component: TreeSum, inputs: list[ExpressionNode]) -> Summands:
    for output_index in range(component.output_count):
        trees, constant = component.trees.extract_output(output_index)
        if constant:  # the sum of the trees without a split
            yield output_index, to_expression(constant)
        if len(trees.roots):
            yield output_index, build_call("trees", *inputs, data=trees)


@lower_component.register
def _lower_mlp(component: MultilayerPerceptron, inputs: list[ExpressionNode]) -> Summands:
    """Yield one network per output. The backends deduplicate their identical hidden layers."""
    for output_index in range(component.output_count):
        layers = (*component.layers[:-1], component.layers[-1][:, [output_index]])
        yield (
            output_index,
            _scale_expression(build_call("mlp", *inputs, data=replace(component, layers=layers)), component.scale),
        )


def _scale_expression(node: ExpressionNode, coefficient: float) -> ExpressionNode:
    return node if coefficient == 1 else node * coefficient
