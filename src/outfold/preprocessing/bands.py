"""The bands of one column: ranges or categories, special codes and missing values, grouped into levels."""

from dataclasses import dataclass, replace
from itertools import compress, pairwise
from typing import Literal

import numpy as np

from outfold.data.special_codes import extract_codes, format_code
from outfold.data.table import Array, CategoricalArray, ColumnValues, Kind, gather_values
from outfold.exceptions import OptionError, build_unknown_name_error
from outfold.plan import ops
from outfold.stats.binning import assign_bins

type BandType = Literal["range", "code", "category", "other", "missing"]
type BandMember = float | str  # a number or an ISO date in a range, or the label of any band

OTHER_LABEL, MISSING_LABEL = "(other)", "(missing)"


@dataclass(frozen=True)
class Bands:
    """A partition of the values of `column`. The bands of one level share a coefficient.

    Numbers and dates have a band for each range between `cuts`, which includes its lower end, and one for each of the
    special `codes`. Text has a band for each of `categories`, and one for all others. The last band is missing values.
    """

    column: str
    kind: Kind
    cuts: tuple[float, ...] = ()
    codes: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()
    levels: tuple[int, ...] = ()  # of each band, numbered in order of first appearance

    @property
    def range_count(self) -> int:
        """The number of ranges, which is 0 for text."""
        return len(self.cuts) + 1 if self.kind in (Kind.NUMBER, Kind.DATE) else 0

    @property
    def level_count(self) -> int:
        """The number of levels."""
        return max(self.levels) + 1

    @property
    def band_types(self) -> list[BandType]:
        """The type of each band."""
        if not self.range_count:
            return [*["category"] * len(self.categories), "other", "missing"]  # type: ignore[list-item]
        return [*["range"] * self.range_count, *["code"] * len(self.codes), "missing"]  # type: ignore[list-item]

    @property
    def labels(self) -> list[str]:
        """The text of each band, such as `[18, 25)`."""
        if not self.range_count:
            return [*self.categories, OTHER_LABEL, MISSING_LABEL]
        ranges = (f"[{low}, {high})" for low, high in pairwise(["-inf", *map(self.format_value, self.cuts), "inf"]))
        return [*ranges, *(format_code(code, self.kind) for code in self.codes), MISSING_LABEL]

    def format_value(self, value: float) -> str:
        """Return the shortest text of the number or the date `value`."""
        if self.kind is Kind.DATE:
            return str(np.datetime64(round(value), "s")).removesuffix("T00:00:00")
        return repr(value).removesuffix(".0")

    def parse_value(self, value: BandMember) -> float:
        """Return the number, or the seconds of the ISO date, that `value` gives."""
        try:
            if self.kind is Kind.DATE:
                return float(np.datetime64(str(value), "s").astype(np.int64))
            return float(value)
        except ValueError as error:
            raise OptionError(f"{value!r} is neither a {self.kind} nor a band of {self.column!r}.") from error

    def find_band(self, member: BandMember) -> int:
        """Return the index of the band that `member` names or lies in."""
        label, labels = format_member(member), self.labels
        if label in labels:
            return labels.index(label)
        if not self.range_count:
            raise build_unknown_name_error(f"category of {self.column!r}", label, labels)
        return int(np.searchsorted(self.cuts, self.parse_value(member), "right"))

    def get_member(self, band_index: int) -> BandMember:
        """Return a value for which `find_band` gives `band_index`. That of a range stays valid if other cuts change."""
        if band_index >= self.range_count or not self.cuts:
            return self.labels[band_index]
        is_date = self.kind is Kind.DATE
        value = self.cuts[band_index - 1] if band_index else self.cuts[0] - (ops.SECONDS_PER_DAY if is_date else 1)
        if value in self.codes or (not band_index and value == self.cuts[0]):
            return self.labels[band_index]
        return self.format_value(value) if is_date else value

    def assign_bands(self, values: ColumnValues) -> Array:
        """Return the band index of each of `values`, as `build_ops` does."""
        if isinstance(values, CategoricalArray):
            by_text, other_index = {text: index for index, text in enumerate(self.categories)}, len(self.categories)
            lookup_table = [*(by_text.get(text, other_index) for text in values.categories), other_index + 1]
            return gather_values(np.array(lookup_table, np.intp), values.codes)
        indices = assign_bins(values.astype(np.float64, copy=False), np.array(self.cuts))
        if self.codes:
            missing_rows = np.flatnonzero(indices == self.range_count)
            matches = extract_codes(values[missing_rows])[:, None] == self.codes
            indices[missing_rows] += np.where(matches.any(axis=1), matches.argmax(axis=1), len(self.codes))
        return indices

    def build_ops(self, output: str) -> list[ops.Op]:
        """Return the ops that write each row's band index to the column `output`."""
        missing_index = len(self.band_types) - 1
        if not self.range_count:
            indices = np.arange(len(self.categories))
            return [ops.Lookup(output, self.column, self.categories, indices, missing_index - 1.0, missing_index + 0.0)]
        code_name, code_indices = f"{output} (code)", np.arange(self.range_count, missing_index)
        bucket, fill = ops.Bucket(output, self.column, self.cuts), ops.Fill(output, output, float(missing_index))
        if not self.codes:
            return [bucket, fill]
        code_ops = [ops.MissingCode(code_name, self.column), ops.Lookup(code_name, code_name, self.codes, code_indices)]
        return [*code_ops, bucket, ops.Combine(output, output, "coalesce", (code_name,)), fill]

    def with_levels(self, levels: Array) -> Bands:
        """Return these bands with `levels`, renumbered in order of first appearance."""
        numbers: dict[int, int] = {}
        return replace(self, levels=tuple(numbers.setdefault(level, len(numbers)) for level in levels.tolist()))

    def merge_ranges(self) -> Bands:
        """Return these bands without the cuts that have one level on both sides."""
        is_cut = [below != above for below, above in pairwise(self.levels[: self.range_count])]
        is_kept = [True, *is_cut, *[True] * len(self.levels)]
        return replace(self, cuts=tuple(compress(self.cuts, is_cut)), levels=tuple(compress(self.levels, is_kept)))


def format_member(member: BandMember) -> str:
    """Return `member` as the label that it may match, so that the number 3 names the category or the code `3`."""
    return member if isinstance(member, str) else repr(member).removesuffix(".0")
