"""The contents of model.json. A field's name here is its key in the file, so renaming one changes the format.

A struct that mirrors a domain class lists the same fields in the same order. Later fields have defaults.
"""

from typing import Literal

from msgspec import Struct, field

from outfold.data.schema import MeasurementLevel, Role
from outfold.data.table import Kind
from outfold.data.target import Label, Task
from outfold.losses.link import Link


class ColumnStruct(Struct):
    """A stored `Column`."""

    name: str
    role: Role
    level: MeasurementLevel
    kind: Kind
    keep: bool = True
    complete: bool = True
    missing_codes: tuple[float, ...] = ()
    missing_tokens: tuple[str, ...] = ()
    levels: tuple[str, ...] = ()
    aliases: dict[str, str] = field(default_factory=dict)
    day_first: bool | None = None
    unit: str = ""
    decimal: str | None = None
    percent: bool | None = None
    zoned: bool | None = None
    max_year: int | None = None
    float32: bool | None = None
    long_values: tuple[float, ...] = ()
    magnitudes: tuple[float, ...] = ()
    unlisted_fraction: float = 0.0
    special_codes: tuple[float, ...] = ()
    format: str = ""
    category_order: tuple[str, ...] = ()
    carried: bool = False


class SchemaStruct(Struct):
    """A stored `Schema`."""

    columns: tuple[ColumnStruct, ...]


class TargetStruct(Struct):
    """A stored `Target`."""

    name: str
    task: Task
    labels: tuple[Label, ...] = ()
    reason: str = ""
    missing: tuple[str, ...] = ()
    decimal: str | None = None


class HistogramStruct(Struct):
    """The stored histogram of one input."""

    kind: Kind
    edges: tuple[float, ...]
    levels: tuple[str, ...]
    counts: tuple[int, ...]


class ReferenceStruct(Struct):
    """The stored histograms of all inputs."""

    columns: dict[str, HistogramStruct]


class StatisticStruct(Struct):
    """A stored `Statistic`."""

    value: float
    standard_error: float


class RowSketchStruct(Struct):
    """A stored `RowSketch`."""

    columns: tuple[str, ...]
    slot_count: int
    bits: bytes
    chance_match_rate: float
    checksum: int | None


class ValidationStruct(Struct):
    """A stored `ValidationSummary`."""

    row_count: int
    scores: dict[str, StatisticStruct]
    biases: dict[int, StatisticStruct]
    training_rows: RowSketchStruct


class ScoreReferenceStruct(Struct):
    """A stored `ScoreReference`."""

    histogram: HistogramStruct
    out_of_fold_counts: tuple[int, ...]
    mean: float
    effects: dict[str, tuple[float, ...]]


class TreesStruct(Struct, tag="trees", omit_defaults=True):
    """A stored sum of trees. In the file, `text` is an entry of its own."""

    inputs: tuple[str, ...]
    text: str = ""


class TermsStruct(Struct, tag="terms"):
    """A stored linear combination."""

    inputs: tuple[str, ...]
    outputs: tuple[int, ...]
    coefficients: tuple[float, ...]


type Activation = Literal["relu", "hard_swish"]


class NetworkStruct(Struct, tag="network"):
    """A stored multilayer perceptron."""

    inputs: tuple[str, ...]
    layers: list[list[list[int]]]  # in multiples of the weight quantization step
    scale: float
    activation: Activation = "relu"


class BandsStruct(Struct):
    """Stored `Bands`."""

    column: str
    kind: Kind
    cuts: tuple[float, ...]
    codes: tuple[float, ...]
    categories: tuple[str, ...]
    levels: tuple[int, ...]


class RatingTermStruct(Struct):
    """A stored `RatingTerm`."""

    bands: tuple[BandsStruct, ...]
    coefficients: tuple[float, ...]
    standard_errors: tuple[float | None, ...]
    base_level: int | None
    exposure: tuple[float, ...]
    actual: tuple[float, ...]
    expected: tuple[float, ...]


class ScoreScaleStruct(Struct):
    """A stored `ScoreScale`."""

    pdo: float
    base_score: float
    base_odds: float


class RatingTableStruct(Struct, tag="rating_table"):
    """A stored `RatingTable`, which is converted by field name."""

    input_names: tuple[str, ...]
    terms: tuple[RatingTermStruct, ...]
    totals: tuple[float, float, float]
    base_standard_error: float | None
    off_balance: float
    score_scale: ScoreScaleStruct | None


class ScorerStruct(Struct, omit_defaults=True):
    """A stored additive model. Its plan is an entry of its own."""

    bias: tuple[float, ...]
    components: tuple[TreesStruct | TermsStruct | NetworkStruct | RatingTableStruct, ...] = ()
    # Format 1 has these instead of `components`.
    terms: tuple[tuple[str, ...], ...] = ()
    features: tuple[str, ...] = ()
    networks: tuple[NetworkStruct, ...] = ()


class MemberStruct(Struct):
    """A stored `EnsembleMember`."""

    name: str
    weight: float
    bias: tuple[float, ...]
    part_counts: tuple[int, ...]


class IntervalsStruct(Struct):
    """Stored conformal intervals."""

    spread: ScorerStruct
    scores: tuple[float, ...]
    never_negative: bool


class VersionStruct(Struct):
    """The part of model.json that every format has."""

    format: int


class ManifestStruct(VersionStruct):
    """model.json."""

    schema: SchemaStruct
    target: TargetStruct
    link: Link
    metric: str
    baseline: tuple[float, ...]
    threshold: float
    scorer: ScorerStruct
    reference: ReferenceStruct
    intervals: IntervalsStruct | None
    bounds: tuple[float | None, float | None] = (None, None)
    validation: ValidationStruct | None = None
    score_references: dict[int, ScoreReferenceStruct] = field(default_factory=dict)
    members: tuple[MemberStruct, ...] = ()
    loss_parameters: dict[str, float] = field(default_factory=dict)
    ordinal_thresholds: tuple[float, ...] = ()
