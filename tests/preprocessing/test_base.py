import numpy as np
import pytest

from outfold import InputError, steps


def test_step_selects_columns_by_name_pattern_or_position(apply_step):
    columns = {"calc_a": [-1], "calc_b": ["text"], "x[0]": [-2], "other": [-3]}
    assert apply_step(steps.Math(["calc_*", "x[0]"]), **columns).row(0) == (1, "text", 2, -3)
    assert apply_step(steps.Math(np.array([3])), **columns).row(0) == (-1, "text", -2, 3)
    with pytest.raises(InputError, match=r"Math: There is no column 'othr'. Did you mean 'other'"):
        apply_step(steps.Math("othr"), **columns)
    with pytest.raises(InputError, match="'calc_b' is a category column"):
        apply_step(steps.Math("calc_b"), **columns)


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setattr(steps.Step, "registry", dict(steps.Step.registry))
    return steps.Step.registry


def define_step(name, module):
    return type(name, (steps.ColumnStep,), {"__module__": module})


@pytest.mark.parametrize("name", ["Log", "Select", "Custom"])
def test_step_rejects_name_registered_by_another_module(registry, name):
    define_step("Custom", "first_module")
    original = registry[name]
    with pytest.raises(InputError, match=f"'{name}' is already defined in {original.__module__}"):
        define_step(name, "second_module")
    assert registry[name] is original


@pytest.mark.parametrize("first_module", ["__main__", "__mp_main__"])
def test_step_can_be_redefined_by_its_module(registry, first_module):
    define_step("Custom", first_module)
    redefined = define_step("Custom", "__main__")
    assert registry["Custom"] is redefined
