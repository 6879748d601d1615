import numpy as np
import pytest


@pytest.mark.parametrize(("customer_count", "rows_per_customer"), [(50, 20), (20, 50), (20_000, 3)])
@pytest.mark.parametrize("format_key", [lambda code: f"k{code}", int])
def test_find_entity_detects_a_customer_key_that_is_not_a_leak(
    customer_count, rows_per_customer, format_key, run_audit, make_noise, rng
):
    customer_codes = rng.permutation(np.repeat(np.arange(customer_count), rows_per_customer))
    columns = {
        name: values[customer_codes] + rng.normal(0, 0.01, len(customer_codes))
        for name, values in make_noise(customer_count).items()
    }
    y = rng.integers(2, size=customer_count)[customer_codes]
    audit = run_audit(columns | {"buyer": list(map(format_key, customer_codes)), "y": y})
    assert (audit.dependence.entity.columns, audit.excluded_columns) == (("buyer",), set())


def test_find_entity_prefers_the_id_to_constant_attributes(run_audit, make_noise, rng):
    customer_codes = np.repeat(np.arange(50), 20)
    columns = {
        "income": rng.integers(10_000, 90_000, 50)[customer_codes],
        "customer_id": customer_codes,
        "y": rng.integers(2, size=50)[customer_codes],
    }
    audit = run_audit(make_noise(1000) | columns)
    assert audit.dependence.entity.id_column == "customer_id"
    assert not audit.excluded_columns
    assert audit.dependence.time is None
    assert run_audit(make_noise(1000) | columns, group="customer_id").dependence.entity is None


def test_find_entity_ignores_a_predictive_category_or_number(run_audit, make_noise, rng):
    district, age = rng.integers(60, size=3000), rng.integers(18, 90, 3000)
    by_district = rng.normal(size=60)[district] + rng.normal(0, 0.6, 3000)
    columns = {"district": [f"d{code}" for code in district], "y": by_district}
    assert run_audit(make_noise(3000) | columns).dependence.entity is None
    assert run_audit(make_noise(3000) | {"age": age, "y": age + rng.normal(size=3000)}).dependence.entity is None


def test_find_time_order_detects_a_date_or_the_row_order(run_audit, make_noise, rng):
    walk = rng.normal(size=1000).cumsum()
    columns, day = make_noise(1000) | {"y": walk + rng.normal(size=1000)}, np.datetime64("2020-01-01") + np.arange(1000)
    assert run_audit(columns | {"day": day}).dependence.time.column == "day"
    assert run_audit(columns | {"day": day}, order_by="day").dependence.time is None
    assert run_audit(columns | {"rate": walk + rng.normal(size=1000)}).dependence.time.column is None
    assert run_audit(columns).dependence.time is None  # no input is correlated with the row index
    assert run_audit(columns | {"day": rng.permutation(day)}).dependence.time is None
