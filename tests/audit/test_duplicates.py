import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outfold.audit.duplicates import group_equal_rows
from outfold.data.table import Kind, Table


@given(st.lists(st.tuples(*[st.sampled_from([0.0, -0.0, 1.0, 2.5, 1e300, None])] * 3), min_size=1, max_size=40))
def test_group_equal_rows_groups_exactly_the_equal_rows(rows):
    columns = dict(zip("abc", np.array(rows, float).T, strict=True))
    row_groups = group_equal_rows(Table(columns, dict.fromkeys("abc", Kind.NUMBER), len(rows)))
    codes = range(len(rows)) if row_groups is None else row_groups.codes.tolist()
    assert len(set(codes)) == len(set(rows)) == len(set(zip(codes, rows, strict=True)))


@pytest.mark.parametrize("duplicate_count", [500, 40])
def test_find_duplicate_rows_ignores_ids(duplicate_count, run_audit, make_noise, rng):
    source_indices = rng.permutation(np.append(np.arange(500), np.arange(duplicate_count)))
    columns = {
        name: values[source_indices] for name, values in (make_noise(500) | {"y": rng.integers(2, size=500)}).items()
    }
    audit = run_audit(columns | {"id": np.arange(len(source_indices))})
    assert (
        len(set(audit.duplicate_group_codes))
        == len(set(zip(audit.duplicate_group_codes, source_indices, strict=True)))
        == 500
    )
    assert "duplicate_rows" in [finding.kind for finding in audit.findings]
    assert (audit.dependence.entity is not None) == (duplicate_count == 500)


def test_find_duplicate_rows_detects_a_doubled_categorical_table(run_audit, rng):
    columns = {name: rng.integers(10, size=300) for name in "abc"} | {"y": rng.integers(2, size=300)}
    assert run_audit(columns).duplicate_group_codes is None
    assert run_audit({name: np.tile(values, 2) for name, values in columns.items()}).duplicate_group_codes is not None


def test_find_duplicate_rows_ignores_collisions_of_few_categories(run_audit, rng):
    row_indices = np.arange(1200)
    grid = {"a": row_indices % 8, "b": row_indices % 3, "c": row_indices % 8 // 2, "d": row_indices % 8 // 4}
    assert run_audit(grid | {"y": row_indices % 8 + row_indices % 3 > 4}).duplicate_group_codes is None
    assert run_audit({name: rng.integers(4, size=1200) for name in "abcy"}).duplicate_group_codes is None


def test_find_duplicate_columns_excludes_all_but_one(run_audit, make_noise, rng):
    columns, codes = make_noise(400), rng.integers(5, size=400)
    columns |= {"copy": columns["b"], "nearly": np.append(columns["b"][:-1], 0), "y": rng.integers(2, size=400)}
    columns |= {"codes": np.array(list("pqrst"))[codes], "name": np.array(list("zxyvw"))[codes]}
    assert run_audit(columns).excluded_columns == {"copy", "name"}
    assert run_audit(columns, keep="copy").excluded_columns == {"b", "name"}
