"""The interface of one summand of a model's raw prediction."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from outfold.data.table import Array, Table


@dataclass(frozen=True, eq=False)
class Component(ABC):
    """A function of the plan outputs named in `input_names`, with `output_count` outputs.

    A new subclass also needs a struct in `model/structs.py` and a converter in `converters/model_lowering.py`.
    """

    input_names: tuple[str, ...]

    @property
    @abstractmethod
    def output_count(self) -> int:
        """The number of raw predictions per row."""

    @property
    def base_value(self) -> Array:
        """The raw prediction from which contributions are measured, with one value per output."""
        return np.zeros(self.output_count)

    @property
    def attribution_cost(self) -> int:
        """The approximate work per row of `iter_fast_contributions`, in tree traversals."""
        return 1

    @abstractmethod
    def predict_raw(self, table: Table) -> Array:
        """Return the raw predictions for `table`, with the shape (rows, outputs)."""

    @abstractmethod
    def predict_raw_row(self, values: Array) -> Array:
        """Return exactly what `predict_raw` gives for one row, from its `values` in the order of `input_names`."""

    @abstractmethod
    def compute_contributions(self, table: Table, output_weights: Array) -> Array:
        """Return each input's contribution to the sum of the outputs, weighted by `output_weights` (rows, outputs).

        The result has the shape (rows, inputs), and each row adds up to the weighted prediction less `base_value`.
        """

    def iter_fast_contributions(self, table: Table) -> Iterator[tuple[str, int | slice, Array]]:
        """Yield an input's name, an output index and its centered contributions, which may be approximate."""
        for output_index, weights in enumerate(np.eye(self.output_count)):
            contributions = self.compute_contributions(table, np.tile(weights, (table.row_count, 1)))
            for name, values in zip(self.input_names, contributions.T, strict=True):
                yield name, output_index, values - values.mean()

    @abstractmethod
    def scale_output(self, factor: float) -> Self:
        """Return this component with its predictions multiplied by `factor`."""

    @abstractmethod
    def validate(self) -> None:
        """Raise ValueError if the component is inconsistent. Kernels rely on this check of a loaded model."""

    @abstractmethod
    def serialize(self) -> Any:
        """Return the struct of `model/structs.py` that stores this component."""

    @classmethod
    def merge(cls, components: Sequence[Self]) -> Sequence[Component]:
        """Return components with the same sum as `components`, combined where that is faster to evaluate."""
        return components


def check_condition(condition: bool, message: str) -> None:
    """Raise ValueError with `message` unless `condition` holds."""
    if not condition:
        raise ValueError(message)
