"""Detect training rows in an evaluation table, from a sketch that cannot establish any single row's membership."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from math import log, sqrt

import numpy as np

from outfold.data.scalar_parsing import normalize_text
from outfold.data.table import Array, CategoricalArray, ColumnValues, Table
from outfold.findings import Finding
from outfold.model.state import ModelState
from outfold.model.validation_summary import RowSketch

_SLOTS_PER_ROW, _MAX_SKETCH_BYTES = 3, 32_768
_FLIP_PROBABILITY = 0.15  # with the collisions, 85 % of training rows and 35 % of other rows have a set bit
_SHUFFLED_ROW_COUNT = 2000
_MIN_CHECKSUM_ROWS = 12  # distinct rows; with fewer, two samples can have equal frequencies by chance
_MIN_LOG_LIKELIHOOD_RATIO = 7.0  # a false alarm in about 1 of 10,000 tables
_MIN_OVERLAP_FRACTION = 0.01
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def hash_input_rows(table: Table, columns: Sequence[str]) -> Array:
    """Return a 64-bit hash of `columns` for each row of `table`. Saved sketches depend on this exact function."""
    hashes = np.zeros(table.row_count, np.uint64)
    for name in columns:
        hashes ^= _encode_values(table[name])
        hashes *= _MULTIPLIER
        hashes ^= hashes >> 32
    return hashes


def hash_model_inputs(model: ModelState, table: Table) -> Array:
    """Return the hash of each row of `table` that the sketch of `model` uses, or 0 if it has no sketch."""
    return hash_input_rows(table, model.validation.training_rows.columns if model.validation else ())


def _encode_values(values: ColumnValues) -> Array:
    """Return 32 bits for each value, independent of category codes, letter case and floating-point width."""
    if isinstance(values, CategoricalArray):
        digests = (
            blake2b(normalize_text(name).encode(errors="replace"), digest_size=4).digest() for name in values.categories
        )
        return np.frombuffer(b"".join([*digests, bytes(4)]), "<u4").take(values.codes)
    with np.errstate(over="ignore"):
        numbers = values.astype(np.float32) + np.float32(0)  # -0.0 becomes 0.0
    numbers[np.isnan(numbers)] = np.nan
    return numbers.view(np.uint32)


def sketch_rows(inputs: Table, groups: Array | None = None) -> RowSketch:
    """Sketch the rows that occur once in `inputs`. Equal rows with the same value in `groups` count as one."""
    columns = tuple(inputs.columns)
    hashes = hash_input_rows(inputs, columns)
    unique_hashes, counts = np.unique(hashes, return_counts=True)
    has_checksum = len(unique_hashes) >= _MIN_CHECKSUM_ROWS and counts.min() < counts.max()
    checksum = _compute_checksum(hashes) if has_checksum else None
    if groups is not None and len(unique_hashes) < len(hashes):
        first_indices = np.unique(hashes + groups.astype(np.uint64), return_index=True)[1]
        unique_hashes, counts = np.unique(hashes[first_indices], return_counts=True)
    singletons = unique_hashes[counts == 1]
    slot_count = 8 * (_SLOTS_PER_ROW * len(singletons) // 8 + 1)
    bits = np.zeros(min(slot_count, 8 * _MAX_SKETCH_BYTES), bool)
    bits[_get_recorded_slots(singletons, slot_count, len(bits))] = True
    # The seed is reproducible from the training table, and not from the model.
    rng = np.random.default_rng(int.from_bytes(blake2b(unique_hashes.tobytes()).digest()))
    bits ^= rng.random(len(bits)) < _FLIP_PROBABILITY
    chance_match_rate = _estimate_chance_match_rate(inputs, singletons, counts, rng)
    return RowSketch(columns, slot_count, np.packbits(bits).tobytes(), chance_match_rate, checksum)


def _estimate_chance_match_rate(inputs: Table, singletons: Array, counts: Array, rng: np.random.Generator) -> float:
    """Return the larger of an upper Good-Turing estimate, and the match rate of rows with shuffled columns.

    The first covers correlated columns. The second covers a designed grid, in which no row repeats.
    """
    pair_count = np.count_nonzero(counts == 2)
    good_turing = 2 * (pair_count + 2 * sqrt(pair_count) + 1) / counts.sum()
    shuffled = {name: inputs[name][rng.integers(inputs.row_count, size=_SHUFFLED_ROW_COUNT)] for name in inputs.columns}
    hashes = hash_input_rows(Table(shuffled, inputs.kinds, _SHUFFLED_ROW_COUNT), inputs.get_names())
    matches = singletons.searchsorted(hashes, "right") - singletons.searchsorted(hashes, "left")
    return float(max(good_turing, matches.mean()))


def _compute_checksum(hashes: Array) -> int:
    return int((hashes * hashes).sum() >> 32)


def _get_recorded_slots(hashes: Array, slot_count: int, bit_count: int) -> Array:
    slots = hashes % np.uint64(slot_count)
    return slots[slots < bit_count]


def estimate_overlap_fraction(sketch: RowSketch, hashes: Array) -> float:
    """Estimate the fraction of `hashes` that belong to the rows in `sketch`; 0 if the matches are not significant."""
    if sketch.checksum == _compute_checksum(hashes):
        return 1.0
    bits, unique_hashes = np.unpackbits(np.frombuffer(sketch.bits, np.uint8)), np.unique_counts(hashes).values
    probed_bits = bits[_get_recorded_slots(unique_hashes, sketch.slot_count, len(bits))]
    false_positive_rate = float(bits.mean())
    contrast = 1 - _FLIP_PROBABILITY - false_positive_rate
    chance_fraction = sketch.chance_match_rate * len(hashes) / len(unique_hashes)
    if not len(probed_bits) or contrast <= 0 or chance_fraction >= 1:
        return 0.0
    observed, expected = float(probed_bits.mean()), false_positive_rate + contrast * chance_fraction
    divergence = sum(p * log(p / q) for p, q in ((observed, expected), (1 - observed, 1 - expected)) if p and q)
    if (
        observed < expected + contrast * _MIN_OVERLAP_FRACTION
        or len(probed_bits) * divergence < _MIN_LOG_LIKELIHOOD_RATIO
    ):
        return 0.0
    return min((observed - false_positive_rate) / contrast, 1.0)


def find_training_rows(sketch: RowSketch, hashes: Array) -> Iterator[Finding]:
    """Yield a finding if the rows with these `hashes` include rows of `sketch` beyond chance."""
    if fraction := estimate_overlap_fraction(sketch, hashes):
        amount = "Most or all" if fraction > 0.75 else f"An estimated {fraction:.0%} or more"
        message = f"{amount} of these rows have the same inputs as rows that the model was trained on."
        action = "Scores on training rows are optimistic. Evaluate on rows that were not used in training."
        yield Finding("training_rows", (), message, action)
