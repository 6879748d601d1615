"""Detection of entities, such as customers, whose rows a random split would put in both training and validation."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from outfold.audit.duplicates import hash_rows
from outfold.audit.optimism import MIN_OPTIMISM, measure_optimism
from outfold.data.dataset import Dataset
from outfold.data.table import Array, Kind, Table, is_missing
from outfold.stats.association import (
    GroupedVariable,
    RowGroups,
    ScreeningSample,
    build_target_variable,
    is_integer_valued,
    to_numeric_array,
)

_MAX_SEED_COLUMNS, _MAX_KEY_LENGTH, _MAX_COLUMNS, _MAX_ROWS = 3, 6, 30, 8000
_MIN_ENTITIES, _MIN_Z_SCORE = 10, 4
_MIN_AGREEMENT, _HIGH_AGREEMENT, _MIN_COVERAGE = 0.15, 0.75, 0.05
_MAX_DUPLICATE_FRACTION = 0.4
_MIN_LIFT = 3  # the collision rate of a composite key over that of independent columns
_MAX_ENTITY_ROWS = 25  # larger groups are categories, unless their target is almost constant
_PERSON_NAME = re.compile(
    r"(?i)(customer|cust|client|account|patient|policy|member|user|subject|person|borrower)[\W_]?(id|no|number|key)?$"
)
_ID_NAME = re.compile(r"(?i:(\b|_)id(\b|_))|[a-z]I[dD]\b")


@dataclass(frozen=True, eq=False)
class Entity:
    """A key whose rows have similar targets."""

    columns: tuple[str, ...]  # the key: an id, or attributes that jointly identify the entity
    attributes: tuple[str, ...]  # the other columns that are constant within an entity
    id_column: str | None  # the key, if it is a label rather than a measurement
    coverage: float  # the fraction of rows that repeat an entity, times the agreement of their targets
    has_constant_target: bool

    @property
    def is_person(self) -> bool:
        """Whether the id column is named for a person or an account."""
        return _PERSON_NAME.search(self.id_column or "") is not None

    def compute_groups(self, table: Table) -> Array:
        """Return the entity code of each row of `table`. A row whose whole key is missing gets its own code."""
        is_key_missing = np.all([is_missing(table[name]) for name in self.columns], axis=0)
        codes = _group_by_key(table.select(self.columns)).codes
        return np.where(is_key_missing, table.row_count + np.arange(table.row_count), codes)


def find_entity(screen: ScreeningSample, dataset: Dataset, test: Table | None) -> Entity | None:
    """Return the entity whose recurrence makes random folds optimistically biased, if any.

    `screen` has every column that may be part of a key. `dataset` has the model's inputs, and duplicate rows as its
    groups. An entity is ignored if `test` shares it with the training rows as it would under a random split.
    """
    names = [name for name, groups in screen.groups.items() if 1 < len(groups) < screen.sample.row_count]
    effects = {name: _measure_exact_value_effect(screen, name) for name in names}
    names.sort(key=lambda name: (not (effects[name] and _is_id_name(name)), -effects[name], -len(screen.groups[name])))
    key_names = names[:_MAX_COLUMNS]
    table = screen.table.select(dict.fromkeys([*key_names, *dataset.table.get_names()[:_MAX_COLUMNS]]))
    candidates = (
        entity
        for name in names[:_MAX_SEED_COLUMNS]
        if effects[name]
        for entity in _KeySearch(dataset.with_table(table), name, key_names).find_entities()
    )
    entity = max(candidates, key=lambda entity: entity.coverage * (1.25 if entity.id_column else 1), default=None)
    if entity is None or (test is not None and _is_shared_with_test(entity, table, test)):
        return None
    return entity if _is_optimistic(dataset, entity, entity.compute_groups(table)) else None


def _is_optimistic(dataset: Dataset, entity: Entity, group_codes: Array) -> bool:
    """Return whether folds that ignore `group_codes` are optimistically biased."""
    is_recurring = RowGroups.from_values(group_codes).sizes_by_row > 1
    recurring_fraction = float(is_recurring.mean())
    duplicate_fraction = (
        0 if dataset.groups is None else (RowGroups.from_values(dataset.groups).sizes_by_row > 1).mean()
    )
    if 0.7 * recurring_fraction < duplicate_fraction < _MAX_DUPLICATE_FRACTION:
        return False  # the entities are a few duplicate rows, which already stay in one fold
    if entity.has_constant_target and len(entity.attributes) >= 2:
        return True  # the attributes identify the entity, and therefore its target
    recurring_rows = replace(dataset, groups=group_codes).take(np.flatnonzero(is_recurring))
    return recurring_fraction * measure_optimism(recurring_rows) >= MIN_OPTIMISM


def _is_id_name(name: str) -> bool:
    return bool(_PERSON_NAME.search(name) or _ID_NAME.search(name))


def _measure_exact_value_effect(screen: ScreeningSample, name: str) -> float:
    """Return the target variance that the values of column `name` explain beyond its bins, or 0 if insignificant."""
    groups, row_count = screen.groups[name], screen.sample.row_count
    if len(groups) < 4 or row_count - len(groups) < _MIN_ENTITIES:
        return 0.0
    effect = screen.target.compute_explained_variance(groups)
    threshold = 2 * np.sqrt(2 * len(groups) / (row_count * (row_count - len(groups))))  # two standard errors
    if effect > threshold and not screen.is_categorical(name) and not _is_id_name(name):
        effect -= screen.target.compute_explained_variance(groups.merge_into_bins(min(len(groups) // 3 + 1, 32)))
    return effect if effect > threshold else 0.0


def _group_by_key(key_table: Table) -> RowGroups:
    return RowGroups.from_values(hash_rows(key_table.columns.values(), key_table.row_count))


def _is_shared_with_test(entity: Entity, table: Table, test: Table) -> bool:
    """Return whether rows of `test` belong to entities of `table` at least half as often as under a random split."""
    names = [name for name in entity.columns if name in test.columns]
    names = names or [name for name in entity.attributes if name in test.columns]
    if not names or not test.row_count:
        return False
    groups = _group_by_key(Table.concat([table.select(names), test.select(names)]))
    sizes = np.bincount(groups.codes[: table.row_count], minlength=len(groups))
    return bool((sizes[groups.codes[table.row_count :]] > 0).mean() >= 0.5 * sizes[sizes > 1].sum() / table.row_count)


class _KeySearch:
    """A greedy search that extends a seed column to a key, with columns that are significantly often equal within it.

    Throughout, `pairs` has the indices of rows that are equal in the current key, with the shape (2, pairs).
    """

    def __init__(self, dataset: Dataset, seed_name: str, key_names: Sequence[str]) -> None:
        values, row_count = dataset.table[seed_name], dataset.row_count
        is_sampled = ~is_missing(values)
        if row_count > _MAX_ROWS:  # sample by value, so that an entity keeps all its rows
            is_sampled &= hash_rows([values], row_count) >> 40 < (1 << 24) * _MAX_ROWS / row_count
        row_indices = np.random.default_rng(0).permutation(np.flatnonzero(is_sampled)[: 2 * _MAX_ROWS])
        self._seed_name, self._key_names = seed_name, key_names
        self._table = table = dataset.table.take(row_indices)
        self._target = build_target_variable(dataset.target[row_indices], dataset.class_count)
        self._get_groups = cache(lambda name: RowGroups.from_values(table[name]))

    def find_entities(self) -> Iterator[Entity]:
        """Yield each key on the search path that qualifies as an entity."""
        key, groups, lift = [self._seed_name], self._get_groups(self._seed_name), 1.0
        while (pairs := groups.find_within_group_pairs()).shape[1] >= _MIN_ENTITIES:
            if (len(key) == 1 or lift >= _MIN_LIFT) and (entity := self._evaluate_key(key, groups, pairs)):
                yield entity
            if len(key) == _MAX_KEY_LENGTH or (name := self._find_next_column(key, pairs)) is None:
                return
            refined_groups = groups.intersect(self._get_groups(name))
            lift *= refined_groups.collision_rate / groups.collision_rate / self._get_groups(name).collision_rate
            key, groups = [*key, name], refined_groups

    def _find_next_column(self, key: list[str], pairs: Array) -> str | None:
        """Return the column outside `key` with the highest significant agreement within `pairs`, if any."""
        (first, second), agreements = pairs, {}
        for name in (name for name in self._key_names if name not in key):
            groups = self._get_groups(name)
            probability = min(groups.collision_rate, 1 - 1e-9)
            excess = np.count_nonzero(groups.codes[first] == groups.codes[second]) - probability * len(first)
            if excess > _MIN_Z_SCORE * np.sqrt(probability * (1 - probability) * len(first) + 1):
                agreements[name] = excess / (1 - probability)
        return max(agreements, key=agreements.__getitem__, default=None)

    def _evaluate_key(self, key: list[str], groups: RowGroups, pairs: Array) -> Entity | None:
        """Return an entity if the `groups` of `key` have similar targets and do not look like ordinary categories."""
        row_count, kind, is_single = self._table.row_count, self._table.kinds[key[0]], len(key) == 1
        has_entity_sizes = np.count_nonzero(groups.sizes > 1) >= _MIN_ENTITIES and groups.sizes.max() <= 0.2 * row_count
        if not has_entity_sizes or (is_single and kind is Kind.DATE):
            return None
        is_label = is_single and (_is_id_name(key[0]) or kind is Kind.CATEGORY)
        baseline = 0.0 if is_label else max(0.0, self._measure_adjacent_agreement(groups))
        excess = (self._target.compute_pair_agreement(pairs) - baseline) / max(1 - baseline, 0.1)
        coverage = excess * pairs.shape[1] / row_count
        if excess < _MIN_AGREEMENT or coverage < _MIN_COVERAGE or not self._is_agreement_significant(pairs):
            return None
        attributes = tuple(name for name in self._table.columns if name not in key and self._is_constant(name, pairs))
        equality = GroupedVariable(self._target.groups, is_ordered=False).compute_pair_agreement(pairs)
        entity = Entity(tuple(key), attributes, key[0] if is_label else None, coverage, equality > _HIGH_AGREEMENT)
        if entity.is_person or equality == 1:
            return entity
        if groups.sizes @ groups.sizes > _MAX_ENTITY_ROWS * row_count:
            return entity if len(attributes) >= 2 and excess > _HIGH_AGREEMENT else None
        if len(attributes) >= 2:
            return entity
        if is_single:
            has_evidence = entity.has_constant_target and attributes
            return entity if has_evidence or (_is_id_name(key[0]) and excess > 2 * _MIN_AGREEMENT) else None
        # Combinations of correlated categories also recur, but many are rare, and each column has its own effect.
        do_all_recur = len(key) >= 3 and np.count_nonzero(groups.sizes == 1) < 0.1 * len(groups)
        return entity if do_all_recur or (entity.has_constant_target and baseline < 2 * _MIN_AGREEMENT) else None

    def _is_agreement_significant(self, pairs: Array) -> bool:
        if not self._target.is_ordered:
            return bool(self._target.compute_pair_agreement(pairs) * np.sqrt(pairs.shape[1]) > _MIN_Z_SCORE)
        products = self._target.scores[pairs].prod(axis=0)
        return bool(products.sum() > _MIN_Z_SCORE * np.linalg.norm(products))

    def _is_constant(self, name: str, pairs: Array) -> bool:
        is_ordered = not is_integer_valued(to_numeric_array(self._table[name]))  # a measurement may have noise
        return GroupedVariable(self._get_groups(name), is_ordered).compute_pair_agreement(pairs) > 0.95

    def _measure_adjacent_agreement(self, groups: RowGroups) -> float:
        """Return the target's agreement across adjacent `groups`, which is high for a smooth effect such as age."""
        order = np.argsort(groups.codes, kind="stable")
        positions = np.arange(len(order)) + np.outer([0, 1], groups.sizes_by_row[order])
        return self._target.compute_pair_agreement(order[positions[:, positions[1] < len(order)]])
