"""SHAP values of a model's input columns."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from outfold.data.scalar_parsing import compute_category_key, format_scalar
from outfold.data.table import Array, Table
from outfold.data.target import Label, Target
from outfold.exceptions import OptionError, format_names
from outfold.losses.link import Link
from outfold.model.additive_model import AdditiveModel
from outfold.model.source_attribution import SourceAttributor
from outfold.plan.batch import apply_plan
from outfold.stats.drift import ColumnHistogram


class Explanation(NamedTuple):
    """For each row, a base value and contributions that add up to its raw prediction."""

    base_values: Array  # (rows,)
    contributions: Array  # (rows, input columns)

    def to_columns(self, input_names: Sequence[str]) -> dict[str, Array]:
        """Return a column for each of `input_names`, then `base`. An input of that name gets the suffix `_input`."""
        alias = "base"
        while alias in input_names:
            alias += "_input"
        names = (alias if name == "base" else name for name in input_names)
        return dict(zip(names, self.contributions.T, strict=True)) | {"base": self.base_values}


def find_class_index(target: Target, label: Label, option_name: str) -> int:
    """Return the index of the class `label`, which may be given as text. Errors name the option `option_name`."""
    if not target.labels:
        raise OptionError(f"`{option_name}=` names a class, and this model is a regression.")
    key, *keys = (compute_category_key(format_scalar(value) or "") for value in (label, *target.labels))
    if key not in keys:
        raise OptionError(f"`{option_name}=` must be one of {format_names(target.labels, 20)}, not {label!r}.")
    return keys.index(key)


def describe_contribution_scale(link: Link, has_exposure: bool) -> str:
    """Return a phrase for what the base value and the contributions add up to under `link`."""
    return {
        Link.IDENTITY: "the rate" if has_exposure else "the prediction",
        Link.LOG: "the log of the rate" if has_exposure else "the log of the prediction",
        Link.LOG1P: "log(1 + prediction)",
        Link.LOGIT: "the log-odds of the positive class",
        Link.SOFTMAX: "the log of the predicted class's probability, less the mean of that log over all classes",
    }[link]


class ModelExplainer:
    """Attributes the predictions of `model` to `input_names`.

    A derived feature's contribution is divided by `SourceAttributor`, or equally where that gives no fractions.
    """

    def __init__(
        self, model: AdditiveModel, input_names: Sequence[str], histograms: Mapping[str, ColumnHistogram]
    ) -> None:
        self._model, self._input_count = model, len(input_names)
        indices = {name: index for index, name in enumerate(input_names)}
        lineage = model.plan.compute_lineage()
        self._source_indices = {
            name: {source: indices[source] for source in sources} for name, sources in lineage.items()
        }
        self._attributor = SourceAttributor(model.plan, histograms)

    def compute_explanation(self, table: Table, class_index: int | None = None) -> Explanation:
        """Explain each row of `table` for the class `class_index`: by default the positive or the most probable one."""
        model, output_count = self._model, len(self._model.bias)
        features, output_weights = apply_plan(model.plan, table), np.ones((table.row_count, 1))
        fractions = self._attributor.compute_fractions(table, features)
        if output_count > 1:  # a softmax ignores a common shift, so the class is compared with the mean of all
            classes = model.predict_raw_transformed(features).argmax(axis=1) if class_index is None else class_index
            output_weights = output_weights * (np.eye(output_count)[classes] - 1 / output_count)
        elif class_index == 0:  # the log-odds of the negative class
            output_weights = -output_weights
        contributions = np.zeros((self._input_count, table.row_count))
        for component in model.components:
            by_feature = component.compute_contributions(features, output_weights).T
            for name, values in zip(component.input_names, by_feature, strict=True):
                sources = self._source_indices[name]
                for source, index in sources.items():
                    contributions[index] += (
                        values * fractions[name][source] if name in fractions else values / len(sources)
                    )
        base_value = sum((component.base_value for component in model.components), np.array(model.bias))
        return Explanation((output_weights * base_value).sum(axis=1), np.ascontiguousarray(contributions.T))
