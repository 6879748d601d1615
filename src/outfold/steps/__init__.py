"""The built-in steps, and the base classes and ops for defining a custom step."""

from outfold.data.table import Kind
from outfold.feature_selection.step import Select
from outfold.plan import ops
from outfold.preprocessing.base import ColumnStep, Drop, Step
from outfold.preprocessing.cleaning import (
    Coarsen,
    DropColumns,
    DropMissing,
    Impute,
    LumpRare,
    MaskRare,
    MissingCount,
    MissingFlag,
)
from outfold.preprocessing.derived_features import Arithmetic, DateParts, Polynomial
from outfold.preprocessing.discretization import Bin, Clip, Rank, RankGauss
from outfold.preprocessing.encoders import BaseN, Frequency, Hash, OneHot, Ordinal
from outfold.preprocessing.group_features import Cross, GroupStat
from outfold.preprocessing.power_transforms import BoxCox, YeoJohnson
from outfold.preprocessing.resampling import Oversample, Reweight, ShuffleAugment, Undersample
from outfold.preprocessing.scaling import Log, Math, MinMax, Standardize
from outfold.preprocessing.special_codes import SpecialCodes
from outfold.preprocessing.supervised_binning import SupervisedBin
from outfold.preprocessing.target_encoding import TargetEncode, WeightOfEvidence
from outfold.preprocessing.text_features import TextStats, Words

__all__ = [
    "Arithmetic", "BaseN", "Bin", "BoxCox", "Clip", "Coarsen", "ColumnStep", "Cross", "DateParts", "Drop",
    "DropColumns", "DropMissing", "Frequency", "GroupStat", "Hash", "Impute", "Kind", "Log", "LumpRare", "MaskRare",
    "Math", "MinMax", "MissingCount", "MissingFlag", "OneHot", "Ordinal", "Oversample", "Polynomial", "Rank",
    "RankGauss", "Reweight", "Select", "ShuffleAugment", "SpecialCodes", "Standardize", "Step", "SupervisedBin",
    "TargetEncode",
    "TextStats", "Undersample", "WeightOfEvidence", "Words", "YeoJohnson", "ops",
]  # fmt: skip
