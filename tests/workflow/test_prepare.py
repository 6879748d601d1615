import numpy as np
import pandas as pd
import polars as pl
import pytest

import outfold
from outfold import InputError, steps

RECIPE = """
[[steps]]
step = "Impute"
strategy = "median"

[[steps]]
step = "TargetEncode"
columns = ["town"]
smoothing = 0
"""


@pytest.fixture
def directory(tmp_path):
    rows = [
        f"{row:04},{'' if row == 3 else 20 + row % 3},{'ab'[row % 2]},{['no', 'yes'][row % 2]}" for row in range(40)
    ]
    (tmp_path / "train.csv").write_text("\n".join(["id,age,town,claim", *rows, "0040,21,b,"]))
    (tmp_path / "test.csv").write_text("town,id,age\nb,0100,\nnew,0101,50\n")
    (tmp_path / "recipe.toml").write_text(RECIPE)
    return tmp_path


def test_command_writes_train_and_test(directory, command):
    arguments = [
        "prepare",
        "train.csv",
        "--recipe",
        "recipe.toml",
        "--target",
        "claim",
        "--test",
        "test.csv",
        "-o",
        "out",
    ]
    result = command(*arguments)
    assert result.returncode == 0, result.stderr
    assert "missing becomes 21" in result.stdout
    train = (directory / "out/train.csv").read_text().splitlines()
    assert [train[0], train[4], train[-1]] == ["id,age,town,claim", "0003,21,1,yes", "0040,21,1,"]
    assert (directory / "out/test.csv").read_text().splitlines() == ["id,age,town", "0100,21,1.0", "0101,50,0.5"]
    repeated = command(*arguments)
    assert repeated.returncode == 2
    assert "--overwrite" in repeated.stderr


def test_target_encoding_is_cross_fitted_with_duplicate_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"code": rng.integers(0, 10**6, 500), "x": rng.normal(size=500), "y": rng.integers(0, 2, 500)})
    train = outfold.prepare(pd.concat([frame] * 3), [steps.TargetEncode(["code"])], target="y").train
    assert isinstance(train, pd.DataFrame)
    assert train["code"].std() < 1e-9


def test_test_batches_share_one_dtype(tmp_path):
    test = pl.DataFrame({"x": [*range(150_000), None]})
    prepared = outfold.prepare(pl.DataFrame({"x": [0, 10, 10]}), [steps.Bin(edges=[5])], test=test, output=tmp_path)
    assert [path.name for path in prepared.output_paths] == ["train.parquet", "test.parquet"]
    assert pl.read_parquet(prepared.output_paths[1])["x"].to_list() == [0] * 5 + [1] * 149_995 + [None]


@pytest.mark.parametrize(
    ("recipe", "options", "message"),
    [
        (RECIPE, {}, "target="),
        (RECIPE.replace('"town"', '"twon"'), {"target": "claim"}, "TargetEncode: There is no column 'twon'"),
        (RECIPE.replace("strategy", "stratgy"), {}, "Impute: There is no option 'stratgy'"),
        ('[[steps]]\nstep = "Oversample"', {"target": "claim"}, "outfold fit --recipe"),
        ("", {}, "no steps"),
    ],
)
def test_invalid_recipe_writes_nothing(directory, recipe, options, message):
    (directory / "recipe.toml").write_text(recipe)
    with pytest.raises(InputError, match=message):
        outfold.prepare(directory / "train.csv", directory / "recipe.toml", output=directory / "out", **options)
    assert not list(directory.glob("out/*"))


def test_input_is_never_overwritten(directory):
    with pytest.raises(InputError, match="it is an input"):
        outfold.prepare(directory / "train.csv", [steps.Impute()], output=directory, overwrite=True)
