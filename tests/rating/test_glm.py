import tomllib

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import outfold

pytestmark = pytest.mark.filterwarnings("ignore::outfold.exceptions.DataWarning")

FIXED = {
    "search": False,
    "factors": {
        "age": {"cuts": [25, 45, 70], "base": 30},
        "power": {"cuts": [80]},
        "region": {"groups": [["east", "west's", "rare"]]},
    },
    "interactions": [{"age": {"cuts": [25]}, "region": {"groups": [["=north", "east"]]}}],
}
LOG = sm.families.links.Log()


def get_rows(run, factor):
    return run.model.rating_table.filter(factor=factor)


def build_design(policies):
    """Return the dummy variable of each estimated row of the table for `FIXED`, by factor and band."""
    age, power, region = (policies[name].to_numpy() for name in ("age", "power", "region"))
    return {
        ("base", "base"): np.ones(len(age)),
        ("age", "[-inf, 25)"): age < 25,
        ("age", "[45, 70)"): (age >= 45) & (age < 70),
        ("age", "[70, inf)"): age >= 70,
        ("power", "[80, inf)"): power >= 80,
        ("power", "(missing)"): np.isnan(power),
        ("region", "south"): region == "south",
        ("region", "east"): np.isin(region, ["east", "west's", "rare"]),
        ("age x region", r"\[-inf, 25\).* x .*south"): (age < 25) & (region == "south"),
    }


@pytest.mark.parametrize(
    ("target", "family", "options"),
    [
        ("claims", sm.families.Poisson(), {"exposure": "years"}),
        ("size", sm.families.Gamma(LOG), {"metric": "gamma"}),
        ("cost", sm.families.Tweedie(LOG, 1.3), {"tweedie_power": 1.3, "exposure": "years"}),
        ("default", sm.families.Binomial(), {}),
        ("margin", sm.families.Gaussian(), {}),
    ],
    ids=["poisson", "gamma", "tweedie", "logistic", "gaussian"],
)
def test_fixed_bands_match_statsmodels(policies, fit_policies, target, family, options):
    model = fit_policies(target, parameters=FIXED, offset="tariff", weight="weight", **options).model
    design, years = build_design(policies), policies["years"].to_numpy() if "exposure" in options else 1
    expected = sm.GLM(
        policies[target].to_numpy() / years,
        np.column_stack(list(design.values())),
        family,
        offset=policies["tariff"].to_numpy(),
        var_weights=policies["weight"].to_numpy() * years,
    ).fit(tol=1e-12, tol_criterion="params")
    rows = pl.concat(
        model.rating_table.filter(
            pl.col("band").str.contains(band) if " x " in factor else pl.col("band") == band, factor=factor
        )
        for factor, band in design
    )
    off_balance = model.additive_model.components[0].off_balance
    assert_allclose(rows["coefficient"], expected.params + np.log(off_balance) * np.eye(9)[0], rtol=0, atol=1e-7)
    assert_allclose(rows["standard_error"], expected.bse, rtol=0, atol=1e-7)
    assert rows["expected"][0] == pytest.approx(rows["actual"][0], rel=0.01)


def test_search_finds_true_cuts_groups_codes_and_interaction(tariff_run):
    table = tariff_run.model.rating_table
    assert set(table["factor"]) - {"region x age"} - {"age x region"} == {"base", *tariff_run.model.schema.input_names}
    assert table["factor"].n_unique() == 7
    assert "noise" not in tariff_run.model.required_column_names
    assert get_rows(tariff_run, "age")["from"].drop_nulls().to_list() == [25, 70]
    assert get_rows(tariff_run, "power")["band"].to_list() == ["[-inf, 80)", "[80, inf)", "(missing)"]
    assert get_rows(tariff_run, "start")["band"][0] == "[-inf, 2022-01-01)"
    assert get_rows(tariff_run, "region").filter(pl.col("band").is_in(["=north", "east"]))["level"].n_unique() == 1
    codes = get_rows(tariff_run, "history").filter(type="code")
    assert codes["band"].to_list() == ["-9999", "-9998"]
    assert_allclose(codes["coefficient"], [0.9, -0.6], atol=0.2)


def test_poisson_totals_balance_in_every_level_and_base_has_most_exposure(tariff_run, policies):
    levels = tariff_run.model.rating_table.group_by("factor", "level").agg(
        pl.col("exposure", "actual", "expected").sum(), pl.col("relativity").first()
    )
    assert_allclose(levels["expected"], levels["actual"], rtol=1e-6)
    assert (levels.drop_nulls().sort("exposure").group_by("factor").last()["relativity"] == 1).all()
    assert tariff_run.model.predict(policies)["prediction"].sum() == pytest.approx(policies["claims"].sum(), rel=1e-6)


def test_saved_recipe_reproduces_table_with_any_seed(tariff_run, fit_policies, tmp_path):
    assert tomllib.loads(tariff_run.recipe)["learners"][0]["parameters"]["factors"]["age"]["cuts"] == [25, 70]
    (tmp_path / "recipe.toml").write_text(tariff_run.recipe)
    repeated = fit_policies("claims", recipe=tmp_path / "recipe.toml", exposure="years", offset="tariff", seed=7)
    assert_frame_equal(repeated.model.rating_table, tariff_run.model.rating_table, check_row_order=False, abs_tol=1e-6)


@pytest.mark.parametrize(("kind", "target"), [("glm", "claims"), ("scorecard", "default")])
def test_monotone_constraint_merges_fixed_bands(fit_policies, kind, target):
    parameters = {"factors": {"age": {"cuts": [25, 45, 70]}}}
    run = fit_policies(target, kind, parameters, monotone=["age:down", "power:up"])
    for factor, direction in (("age", -1), ("power", 1)):
        steps = direction * np.diff(get_rows(run, factor).filter(type="range")["coefficient"])
        assert len(steps)
        assert steps.min() >= 0
    assert not run.model.rating_table["factor"].str.contains("age x|x age").any()


@pytest.mark.parametrize(("kind", "options"), [("glm", {}), ("glm", {"metric": "poisson"}), ("scorecard", {})])
def test_pure_level_keeps_its_effect_with_finite_coefficient(kind, options):
    table = pl.DataFrame({"x": np.arange(400) % 40}).with_columns(y=(pl.col("x") >= 20).cast(int))
    model = outfold.fit(table, "y", learner=kind, keep="x", folds=2, split="random", threads=1, **options).model
    assert model.rating_table["from"].drop_nulls().to_list() == [20]
    assert model.rating_table["coefficient"].abs().max() < 15
    np.testing.assert_allclose(model.predict(table)["prediction"], table["y"], atol=0.01)


@pytest.mark.parametrize(
    ("parameters", "options", "message"),
    [
        ({"factors": {"agee": {}}}, {}, "agee"),
        ({"factors": {"age": {"cut": [1]}}}, {}, "cuts"),
        ({"factors": {"age": {"cuts": [30, 20]}}}, {}, "strictly increasing"),
        ({"factors": {"region": {"cuts": [1]}}}, {}, "groups and not cuts"),
        ({"factors": {"region": {"base": "sooth"}}}, {}, "south"),
        ({"factors": {"region": {"groups": [["sooth", "east"]]}}}, {}, "south"),
        ({"interactions": [["age", "region"]]}, {"monotone": "age:up"}, "monotone"),
        ({"interactions": [{"age": {"cuts": [33.3]}, "region": {}}]}, {}, "fixed cuts of 'age'"),
        ({}, {"metric": "mae"}, "fits a mean"),
        ({}, {"recipe": [outfold.Learner(kind="glm"), outfold.Learner(kind="linear")]}, "cannot be in an ensemble"),
    ],
)
def test_invalid_configuration_is_refused(fit_policies, parameters, options, message):
    with pytest.raises(outfold.InputError, match=message):
        fit_policies("margin", parameters=parameters, **options)


def test_report_compares_with_quick_ensemble(tariff_run):
    comparison = tariff_run.summary()["ensemble_comparison"]
    assert comparison["score"] == tariff_run.scores["poisson"].value
    assert comparison["ensemble"] < comparison["baseline"] == tariff_run.baseline["poisson"].value
    page = tariff_run.to_html()
    assert "A quick ensemble" in page
    assert "take the bands as given" in page
