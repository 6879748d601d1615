import numpy as np
import pytest

ROW_COUNT = 1000


def get_leak_columns(audit):
    return [finding.columns for finding in audit.findings if finding.kind == "leak"]


BINARY_LEAKS = {
    "copy": lambda y, rng: y,
    "relabelled": lambda y, rng: np.where(y, "closed", "open"),
    "finer": lambda y, rng: 10 * y + rng.integers(3, size=ROW_COUNT),
    "many outcome codes": lambda y, rng: [f"code {code}" for code in 12 * y + rng.integers(12, size=ROW_COUNT)],
    "zero": lambda y, rng: y * rng.lognormal(5, 1, ROW_COUNT),
    "missing": lambda y, rng: np.where(y, rng.lognormal(5, 1, ROW_COUNT), np.nan),
    "zero or missing": lambda y, rng: np.where(y, rng.lognormal(5, 1, ROW_COUNT), rng.choice([0, np.nan], ROW_COUNT)),
    "a reason or none": lambda y, rng: [f"reason {rng.integers(150)}" if claim else "no claim" for claim in y],
    "a date or missing": lambda y, rng: [f"2024-03-{rng.integers(1, 29):02}" if claim else None for claim in y],
}


@pytest.mark.parametrize("make_column", BINARY_LEAKS.values(), ids=BINARY_LEAKS)
def test_find_leaks_excludes_a_column_that_determines_the_class(make_column, run_audit, make_noise, rng):
    y = (rng.random(ROW_COUNT) < 0.2).astype(int)
    audit = run_audit(make_noise(ROW_COUNT) | {"x": make_column(y, rng), "y": y})
    assert get_leak_columns(audit) == [("x",)]
    assert audit.excluded_columns == {"x"}


NON_LEAKS = {
    "wrong in a few rows": lambda y, rng: y ^ (np.arange(ROW_COUNT) < 5),
    "part of the target": lambda y, rng: y * (rng.random(ROW_COUNT) < 0.6) * rng.lognormal(5, 1, ROW_COUNT),
    "a score that separates": lambda y, rng: y + rng.random(ROW_COUNT),
    "unique text": lambda y, rng: [f"note number {index}" for index in rng.permutation(ROW_COUNT)],
}


@pytest.mark.parametrize("make_column", NON_LEAKS.values(), ids=NON_LEAKS)
def test_find_leaks_ignores_inexact_and_partial_predictors(make_column, run_audit, make_noise, rng):
    y = (rng.random(ROW_COUNT) < 0.2).astype(int)
    audit = run_audit(make_noise(ROW_COUNT) | {"x": make_column(y, rng), "y": y})
    assert not get_leak_columns(audit)
    assert not audit.excluded_columns


def test_audit_table_reports_a_strong_predictor(run_audit, make_noise, rng):
    columns = make_noise(ROW_COUNT)
    audit = run_audit(columns | {"y": columns["a"] + rng.normal(0, 0.01, ROW_COUNT)})
    assert [(finding.kind, finding.columns) for finding in audit.findings] == [("strong_predictor", ("a",))]


def test_find_leaks_requires_a_minimum_row_count(run_audit, make_noise):
    y = np.arange(30) % 2
    assert not run_audit(make_noise(30) | {"x": y, "y": y}).excluded_columns


def test_audit_table_reports_but_keeps_a_leak_in_keep(run_audit, make_noise, rng):
    y = rng.integers(3, size=ROW_COUNT)
    audit = run_audit(make_noise(ROW_COUNT) | {"x": np.array(list("pqr"))[y], "y": y}, keep="x")
    assert get_leak_columns(audit) == [("x",)]
    assert not audit.excluded_columns


def test_find_leaks_confirms_a_rule_on_all_rows(run_audit, make_noise, rng):
    y = rng.integers(2, size=60_000)
    inexact = y.copy()
    inexact[-1] ^= 1
    assert run_audit(make_noise(len(y)) | {"inexact": inexact, "exact": 1 - y, "y": y}).excluded_columns == {"exact"}


@pytest.mark.parametrize("transform", [np.log, np.sqrt, lambda y: 7 - y / 3])
def test_find_leaks_detects_a_monotonic_transform(transform, run_audit, make_noise, rng):
    y = rng.lognormal(8, 1, ROW_COUNT).round(2)
    assert run_audit(make_noise(ROW_COUNT) | {"x": transform(y), "y": y}).excluded_columns == {"x"}


def test_find_leaks_names_only_the_terms_of_a_linear_combination(run_audit, make_noise, rng):
    premium = rng.lognormal(7, 1, ROW_COUNT)
    cost = premium * rng.normal(0.9, 0.05, ROW_COUNT)
    columns = {"premium": premium.round(2), "near": premium + rng.normal(0, 5, ROW_COUNT), "cost": cost.round(2)}
    audit = run_audit(make_noise(ROW_COUNT) | columns | {"y": (premium - cost).round(2)})
    assert get_leak_columns(audit) == [("premium", "cost")]
    assert audit.findings[0].message == "Target leakage: 'premium' - 'cost' equals 'y' in every row, up to a constant."


def test_find_leaks_detects_a_mostly_missing_term(run_audit, make_noise, rng):
    first, second = rng.integers(500, size=(2, 20_000))
    fee = np.full(20_000, np.nan)
    fee[[5, 777, 12_345]] = 10, 25, 40
    columns = {"first": first, "second": second, "fee": fee, "y": first + second + np.nan_to_num(fee)}
    assert run_audit(make_noise(20_000) | columns).excluded_columns == {"first", "second", "fee"}


def test_find_leaks_ignores_an_underdetermined_linear_system(run_audit, rng):
    columns = {f"x{index}": rng.normal(size=60) for index in range(300)}
    assert not run_audit(columns | {"y": rng.normal(size=60)}).excluded_columns


@pytest.mark.parametrize("sorted_fraction", [1, 0.3])
def test_find_leaks_detects_a_row_number_in_a_table_sorted_by_class(sorted_fraction, run_audit, make_noise, rng):
    y = np.append(np.ones(int(150 * sorted_fraction)), rng.random(ROW_COUNT) < 0.15 * (1 - sorted_fraction)).astype(int)
    assert get_leak_columns(run_audit(make_noise(len(y)) | {"line": np.arange(len(y)), "y": y})) == [("line",)]
    assert not get_leak_columns(run_audit(make_noise(len(y)) | {"line": np.arange(len(y)), "y": rng.permutation(y)}))


def test_find_leaks_does_not_treat_a_year_as_a_row_number(run_audit, rng):
    year = np.arange(1900, 2020)
    assert not run_audit({"year": year, "y": year + rng.normal(0, 9, len(year))}).excluded_columns
