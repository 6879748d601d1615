"""The configuration of feature generation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from outfold.data.table import Table
from outfold.losses.base import BaseLoss
from outfold.preprocessing.base import Step


@dataclass(frozen=True)
class SearchLimits:
    """The extent of the search for derived features."""

    max_values: int  # rows times columns of the screening model's sample
    max_parents: int  # the most important columns, which are combined
    max_crosses: int
    max_numeric_features: int


@dataclass(frozen=True, eq=False)
class FeatureConfig:
    """How features are made from the input columns."""

    loss: BaseLoss
    search_limits: SearchLimits
    steps: Sequence[Step] = ()  # the recipe's, which run first
    search_features: bool = True
    monotone_constraints: Mapping[str, int] = field(default_factory=dict)  # 1 or -1, by input column
    category_orders: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by ordered input column
    transductive_table: Table | None = None  # test rows whose values are included in counts
    max_columns: int | None = None  # the input columns that a univariate test keeps
    uses_raw_columns: bool = False  # if True, only `steps` run
