from dataclasses import dataclass

import numpy as np
import pytest

from outfold import steps
from outfold.preprocessing.base import FeatureRole
from outfold.preprocessing.pipeline import FittedPipeline, fit_steps
from outfold.steps import ColumnStep, ops


@dataclass(frozen=True)
class MemorizeTarget(ColumnStep):
    uses_target = True

    def learn_column(self, dataset, name):
        yield ops.Lookup(name, name, dataset.table[name], dataset.target, unseen=-1.0)


def test_fit_steps_prevents_target_leakage_in_custom_step(apply_step):
    assert apply_step(MemorizeTarget(), np.arange(20) % 2, x=np.arange(20))["x"].to_list() == [-1] * 20


KEY_ROLES = FeatureRole.ENCODED | FeatureRole.KEY


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (steps.Standardize(), {}),
        (steps.Ordinal(["c"]), {"c": FeatureRole.ENCODED}),
        (steps.Frequency(["c"], replace=False), {"c": KEY_ROLES, "c_count": FeatureRole.KEY_ENCODING}),
        (
            steps.Ordinal(["c"], replace=False),
            {"c": KEY_ROLES, "c_code": FeatureRole.KEY_ENCODING | FeatureRole.REDUNDANT},
        ),
        (steps.Arithmetic(operators=["add"]), {"a_plus_b": FeatureRole.INTERACTION}),
        (steps.GroupStat(["a"]), {"a_mean_by_c": FeatureRole.INTERACTION}),
        (
            steps.Cross(["a", "c"], as_codes=True),
            dict.fromkeys(["a_x_c", "digit"], FeatureRole.INTERACTION | FeatureRole.CODE),
        ),
        (steps.MaskRare(["a"], replace=False), {"a_common": FeatureRole.MASKED}),
    ],
    ids=repr,
)
def test_fitted_step_declares_feature_roles(build_dataset, step, expected):
    dataset = build_dataset({"a": [1, 2, 2], "b": [3, 4, 5], "c": list("xyy")}, [0, 1, 0])
    assert fit_steps([step], dataset).steps[0].feature_roles == expected


def test_append_steps_counts_transformed_extra_rows_without_retaining_them(build_dataset, build_table):
    pipeline = FittedPipeline.from_dataset(build_dataset({"x": [1.0, 2.0]}, [0, 1]))
    extra_rows = build_table({"x": [-1.0]})
    fitted = pipeline.append_steps([steps.Math(function="abs"), steps.Frequency(["x"])], extra_rows)
    assert fitted.dataset.table["x"].tolist() == [2, 1]
    assert fitted.steps[-1].step.extra is None
