"""A linear combination of plan outputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from outfold.data.table import Array, Table
from outfold.model.component import Component, check_condition
from outfold.model.structs import TermsStruct


@dataclass(frozen=True, eq=False)
class TermSum(Component):
    """Input i, times `coefficients[i]`, is added to the output `output_indices[i]`. Inputs average 0 in training."""

    output_indices: tuple[int, ...]
    coefficients: tuple[float, ...]
    total_output_count: int

    @property
    def output_count(self) -> int:
        return self.total_output_count

    def predict_raw(self, table: Table) -> Array:
        raw = np.zeros((self.output_count, table.row_count))
        for _, output_index, values in self.iter_fast_contributions(table):
            raw[output_index] += values
        return raw.T

    def predict_raw_row(self, values: Array) -> Array:
        output_indices, coefficients = self._arrays
        return np.bincount(output_indices, values * coefficients, self.output_count)[None]  # adds in order

    def compute_contributions(self, table: Table, output_weights: Array) -> Array:
        terms = self.iter_fast_contributions(table)
        return np.column_stack([values * output_weights[:, output_index] for _, output_index, values in terms])

    def iter_fast_contributions(self, table: Table) -> Iterator[tuple[str, int, Array]]:
        for name, output_index, coefficient in zip(
            self.input_names, self.output_indices, self.coefficients, strict=True
        ):
            yield name, output_index, np.multiply(table.get_array(name), coefficient, dtype=np.float64)

    def scale_output(self, factor: float) -> Self:
        return replace(self, coefficients=tuple(coefficient * float(factor) for coefficient in self.coefficients))

    def validate(self) -> None:
        is_aligned = 0 < len(self.input_names) == len(self.output_indices) == len(self.coefficients)
        is_in_range = all(0 <= index < self.output_count for index in self.output_indices)
        check_condition(is_aligned and is_in_range, "the terms do not match the outputs")

    def serialize(self) -> TermsStruct:
        return TermsStruct(self.input_names, self.output_indices, self.coefficients)

    @classmethod
    def merge(cls, components: Sequence[Self]) -> Sequence[Component]:
        input_names = tuple(chain(*(terms.input_names for terms in components)))
        output_indices = tuple(chain(*(terms.output_indices for terms in components)))
        coefficients = tuple(chain(*(terms.coefficients for terms in components)))
        return [cls(input_names, output_indices, coefficients, components[0].output_count)]

    @cached_property
    def _arrays(self) -> tuple[Array, Array]:
        return np.array(self.output_indices, np.intp), np.array(self.coefficients)
