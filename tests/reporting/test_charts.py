"""Chart specifications."""

import json

import numpy as np
import pytest

from outfold.inspection.effects import ContributionSample, FeatureEffect
from outfold.reporting.charts import Axis, Chart, Series, build_bar_chart, build_line_chart
from outfold.reporting.model_charts import build_beeswarm_chart, build_effect_chart


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1.7e9, 1), (0, 1e-200), (0, 1e307)])
def test_chart_json_resolves_the_range_of_the_values(offset, scale):
    values = offset + scale * np.random.default_rng(0).random(50)
    (series,) = json.loads(build_line_chart(range(50), {"a": values}).json)["series"]
    np.testing.assert_allclose(series["y"], values, rtol=0, atol=1e-4 * scale)


def test_chart_json_has_nulls_for_gaps_and_cannot_close_its_element():
    text = build_bar_chart(["</script>", "b", "c"], {"a": [None, np.nan, np.inf]}).json
    assert "<" not in text
    assert json.loads(text)["series"][0]["y"] == [None] * 3
    assert json.loads(text)["x_axis"]["labels"][0] == "</script>"


@pytest.mark.parametrize(("value", "expected"), [(1, False), (np.nan, False), (1.1, True), (-0.1, True)])
def test_chart_detects_off_scale_points(value, expected):
    assert Chart([Series("points", [0], [value])], y_axis=Axis(limits=(0, 1))).has_off_scale_points is expected


def test_beeswarm_separates_equal_contributions_within_their_row():
    samples = [ContributionSample(name, np.repeat([[-1.0], [2.0]], 20, axis=0), np.zeros(40)) for name in "ab"]
    (series,) = build_beeswarm_chart(samples, 0).series
    assert len(set(zip(series.x, series.y, strict=True))) == 80
    assert np.round(series.x).tolist() == [0] * 40 + [1] * 40


def test_effect_chart_does_not_connect_the_missing_value():
    chart = build_effect_chart(FeatureEffect("age", [1.0, 2.0, 3.0, None], [[0, 1, 2, 9]]), [], [])
    assert chart.x_axis.labels == ["1", "2", "3", "missing"]
    assert {series.mark: list(series.y) for series in chart.series} == {"line": [0, 1, 2], "points": [0, 1, 2, 9]}
