"""SHAP values as the `Explanation` that the plots of the shap package take."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from outfold.data.table import Array, CategoricalArray, Kind, Table
from outfold.exceptions import MissingDependencyError
from outfold.model.explanation import Explanation


def convert_to_shap(explanation: Explanation, table: Table, input_names: Sequence[str]) -> Any:
    """Return `explanation` of the rows of `table` as a `shap.Explanation`, with the values of `input_names`."""
    try:
        import shap
    except ImportError as error:
        raise MissingDependencyError("This method needs shap. Install it with: pip install 'outfold[shap]'") from error
    data, display_data = np.empty(explanation.contributions.shape), np.empty(explanation.contributions.shape, object)
    for index, name in enumerate(input_names):
        data[:, index], display_data[:, index] = _convert_column(table, name)
    return shap.Explanation(
        explanation.contributions, explanation.base_values, data, display_data, feature_names=list(input_names)
    )


def _convert_column(table: Table, name: str) -> tuple[Array, Array]:
    """Return the column `name` as numbers, for colors and axes, and as labels."""
    values = table[name]
    if isinstance(values, CategoricalArray):
        return np.where(values.codes < 0, np.nan, values.codes), np.array([*values.categories, "missing"])[values.codes]
    numbers = table.numbers(name)
    if table.kinds[name] is Kind.DATE:
        return numbers, np.datetime_as_string(numbers.astype("datetime64[s]"), unit="auto")
    return numbers, numbers
