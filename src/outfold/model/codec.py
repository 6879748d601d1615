"""Conversion between a model and the entries of its file: JSON and LightGBM text, with no executable content."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from outfold.data.schema import Column, Schema
from outfold.data.target import Target
from outfold.model import structs
from outfold.model.additive_model import AdditiveModel
from outfold.model.archive import check_entry_names
from outfold.model.component import Component, check_condition
from outfold.model.conformal import ConformalIntervals
from outfold.model.lightgbm_text import parse_trees
from outfold.model.members import EnsembleMember
from outfold.model.mlp import MultilayerPerceptron
from outfold.model.rating_table import RatingTable
from outfold.model.score_reference import ScoreReference
from outfold.model.state import ModelState
from outfold.model.terms import TermSum
from outfold.model.tree_component import TreeSum
from outfold.model.validation_summary import RowSketch, Statistic, ValidationSummary
from outfold.plan.plan import Plan
from outfold.stats.drift import ColumnHistogram, TableHistograms

FORMAT_VERSION = 2
_MANIFEST_ENTRY = "model.json"
_MAIN_MODEL_ENTRIES, _SCALE_MODEL_ENTRIES = ("plan.json", "trees.txt"), ("spread_plan.json", "spread_trees.txt")
_STRUCT_BY_CLASS: dict[type, type] = {
    Column: structs.ColumnStruct,
    Schema: structs.SchemaStruct,
    Target: structs.TargetStruct,
    ColumnHistogram: structs.HistogramStruct,
    TableHistograms: structs.ReferenceStruct,
    Statistic: structs.StatisticStruct,
    EnsembleMember: structs.MemberStruct,
    RowSketch: structs.RowSketchStruct,
    ValidationSummary: structs.ValidationStruct,
    ScoreReference: structs.ScoreReferenceStruct,
}
_CLASS_BY_STRUCT = {struct: domain_class for domain_class, struct in _STRUCT_BY_CLASS.items()}


def _convert_types(value: Any, target_types: Mapping[type, type]) -> Any:
    """Return `value` with each instance of a key of `target_types` rebuilt as its target, by field position."""
    if isinstance(value, dict):
        return {key: _convert_types(item, target_types) for key, item in value.items()}
    if isinstance(value, tuple) and value and type(value[0]) in target_types:
        return tuple(_convert_types(item, target_types) for item in value)
    if type(value) not in target_types:
        return value
    names = value.__struct_fields__ if isinstance(value, msgspec.Struct) else value.__match_args__
    values = (getattr(value, name) for name in names)
    return target_types[type(value)](*(_convert_types(item, target_types) for item in values))


def serialize_model(model: ModelState) -> dict[str, bytes]:
    """Return the archive entries that store `model` in the current format."""
    entries: dict[str, bytes] = {}
    intervals = model.intervals
    manifest = structs.ManifestStruct(
        format=FORMAT_VERSION,
        schema=_convert_types(model.schema, _STRUCT_BY_CLASS),
        target=_convert_types(model.target, _STRUCT_BY_CLASS),
        link=model.link,
        metric=model.metric,
        baseline=model.baseline,
        threshold=model.threshold,
        ordinal_thresholds=model.ordinal_thresholds,
        scorer=_serialize_additive_model(model.additive_model, entries, _MAIN_MODEL_ENTRIES),
        reference=_convert_types(model.reference_histograms, _STRUCT_BY_CLASS),
        intervals=None
        if intervals is None
        else structs.IntervalsStruct(
            _serialize_additive_model(intervals.scale_model, entries, _SCALE_MODEL_ENTRIES),
            intervals.conformity_scores,
            intervals.is_nonnegative,
        ),
        members=_convert_types(model.members, _STRUCT_BY_CLASS),
        bounds=model.bounds,
        loss_parameters=model.loss_parameters,
        validation=_convert_types(model.validation, _STRUCT_BY_CLASS),
        score_references=_convert_types(model.score_references, _STRUCT_BY_CLASS),
    )
    return {_MANIFEST_ENTRY: msgspec.json.encode(manifest, enc_hook=lambda array: array.tolist())} | entries


def _serialize_additive_model(
    model: AdditiveModel, entries: dict[str, bytes], entry_names: tuple[str, str]
) -> structs.ScorerStruct:
    """Return the struct of `model`, and add its plan and its trees to `entries`."""
    plan_entry, trees_entry = entry_names
    entries[plan_entry] = model.plan.to_json()
    components = [component.serialize() for component in model.components]
    for struct in components:
        if isinstance(struct, structs.TreesStruct):
            assert trees_entry not in entries, "trees must be merged into one component"
            entries[trees_entry], struct.text = struct.text.encode(), ""
    return structs.ScorerStruct(model.bias, tuple(components))


def _deserialize_additive_model(
    struct: structs.ScorerStruct, version: int, entries: Mapping[str, bytes], entry_names: tuple[str, str]
) -> AdditiveModel:
    plan_entry, trees_entry = entry_names
    components: list[Component] = []
    tree_sum_count = sum(isinstance(part, structs.TreesStruct) for part in struct.components)
    check_condition(tree_sum_count <= 1, f"{tree_sum_count} components refer to {trees_entry}")
    for part in _migrate_format_1(struct) if version == 1 else struct.components:
        match part:
            case structs.TreesStruct():
                components.append(TreeSum(part.inputs, parse_trees(entries[trees_entry].decode())))
            case structs.TermsStruct():
                components.append(TermSum(part.inputs, part.outputs, part.coefficients, len(struct.bias)))
            case structs.NetworkStruct():
                components.append(MultilayerPerceptron.from_struct(part))
            case structs.RatingTableStruct():
                components.append(RatingTable.from_struct(part))
    return AdditiveModel(struct.bias, tuple(components), Plan.from_json(entries[plan_entry]).ops)


def _migrate_format_1(struct: structs.ScorerStruct) -> Iterator[msgspec.Struct]:
    """Yield the components of a format-1 `struct`, in the order in which that format adds them."""
    yield structs.TreesStruct(struct.features)
    if terms := [(name, index) for index, names in enumerate(struct.terms) for name in names]:
        names, output_indices = zip(*terms, strict=True)
        yield structs.TermsStruct(names, output_indices, (1.0,) * len(terms))
    yield from struct.networks


def deserialize_model[M: ModelState](entries: Mapping[str, bytes], model_type: type[M]) -> M:
    """Return the `model_type` that `entries` store in any supported format. The result is not yet validated."""
    version = msgspec.json.decode(entries[_MANIFEST_ENTRY], type=structs.VersionStruct).format
    if not 1 <= version <= FORMAT_VERSION:
        raise ValueError(
            f"it has format {version}, and this version reads formats 1 to {FORMAT_VERSION}. Upgrade outfold"
        )
    check_entry_names(entries, (_MANIFEST_ENTRY, *_MAIN_MODEL_ENTRIES, *_SCALE_MODEL_ENTRIES))
    manifest = msgspec.json.decode(entries[_MANIFEST_ENTRY], type=structs.ManifestStruct)
    intervals = manifest.intervals
    return model_type(
        schema=_convert_types(manifest.schema, _CLASS_BY_STRUCT),
        target=_convert_types(manifest.target, _CLASS_BY_STRUCT),
        additive_model=_deserialize_additive_model(manifest.scorer, version, entries, _MAIN_MODEL_ENTRIES),
        link=manifest.link,
        metric=manifest.metric,
        baseline=manifest.baseline,
        threshold=manifest.threshold,
        ordinal_thresholds=manifest.ordinal_thresholds,
        reference_histograms=_convert_types(manifest.reference, _CLASS_BY_STRUCT),
        intervals=None
        if intervals is None
        else ConformalIntervals(
            _deserialize_additive_model(intervals.spread, version, entries, _SCALE_MODEL_ENTRIES),
            intervals.scores,
            intervals.never_negative,
        ),
        members=_convert_types(manifest.members, _CLASS_BY_STRUCT),
        bounds=manifest.bounds,
        loss_parameters=manifest.loss_parameters,
        validation=_convert_types(manifest.validation, _CLASS_BY_STRUCT),
        score_references=_convert_types(manifest.score_references, _CLASS_BY_STRUCT),
    )
