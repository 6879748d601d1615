"""The validation results that a model stores for `evaluate` to compare with. They contain no rows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Statistic:
    """An estimate with its standard error."""

    value: float
    standard_error: float


@dataclass(frozen=True)
class RowSketch:
    """A noisy one-hash Bloom filter of the training rows' inputs, which is conclusive only over many rows."""

    columns: tuple[str, ...]  # the hashed columns, in order
    slot_count: int  # a row's slot is its hash modulo this
    bits: bytes  # of the first slots; rows in later slots are not recorded
    chance_match_rate: float  # the probability that a new row equals a recorded one
    checksum: int | None  # of all the rows in any order; None if another table could have the same rows by design


@dataclass(frozen=True)
class ValidationSummary:
    """The out-of-fold statistics of a model, and a sketch of its training rows."""

    row_count: int  # of the out-of-fold predictions behind the statistics
    scores: dict[str, Statistic]  # by metric
    biases: dict[int, Statistic]  # the mean of observed minus predicted, by class index; 0 for regression
    training_rows: RowSketch
