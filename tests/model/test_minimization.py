"""The output files of a fit must contain none of the synthetic personal values."""

import warnings
import zipfile

import numpy as np
import polars as pl
import pytest

import outfold
from outfold.exceptions import DataWarning
from outfold.workflow.export import export

RNG = np.random.default_rng(0)
PERSON_INDICES = np.concatenate([np.arange(290), RNG.integers(290, size=110)])
WORDS = ["".join(RNG.choice(list("bdgklmnrstaeiou"), 9)).title() for _ in range(580)]
PEOPLE = pl.DataFrame(
    {
        "contact": [f"{WORDS[index].lower()}@example.com" if index % 10 else None for index in PERSON_INDICES],
        "who": [f"{['Mr.', 'Mrs.'][index % 2]} {WORDS[index]} {WORDS[index + 290]}" for index in PERSON_INDICES],
        "reference": RNG.choice(np.arange(10_000_001, 99_000_000, 1000), 290, replace=False)[PERSON_INDICES],
        "tag": [f"tag_{WORDS[index]}" if index < 150 else "usual" for index in RNG.permutation(400) // 2],
    }
)
X = RNG.normal(size=400)
FRAME = PEOPLE.with_columns(x=X, y=X + 2 * (PERSON_INDICES % 2) + RNG.normal(size=400))


def find_stored_values(text, names):
    values = {str(value) for name in names for value in FRAME[name].drop_nulls()} - {"usual"}
    return sorted(value for value in values if value in text)


def read_deployed_files(directory):
    export(directory, to="sql", output=directory / "model.sql")
    with zipfile.ZipFile(directory / "model.outfold") as archive:
        entries = [archive.read(name).decode() for name in archive.namelist()]
    return "".join([*entries, *((directory / name).read_text() for name in ("recipe.toml", "model.sql"))])


def fit_people(directory, **options):
    return outfold.fit(FRAME, "y", effort="fast", folds=2, threads=1, split="random", output=directory, **options)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    fit_people(directory)
    return directory


def test_fit_stores_no_personal_values(directory):
    text = read_deployed_files(directory)
    assert find_stored_values(text, PEOPLE.columns) == []
    assert "who_has_Mr" in text


def test_predict_reports_unseen_categories_but_not_unlisted_ones(directory):
    model = outfold.load(directory)
    with warnings.catch_warnings(action="error"):
        model.predict(FRAME)
        model.predict_one(FRAME.row(1, named=True))
    frame = FRAME.with_columns(tag=pl.when(pl.int_range(400) < 20).then("tag").otherwise(pl.lit("usual")))
    model = outfold.fit(frame, "y", effort="fast", folds=2, threads=1, split="random").model
    with pytest.warns(DataWarning, match="rare or absent in training"):
        model.predict(frame[:40].with_columns(tag=pl.lit("new")))


def test_fit_stores_no_values_of_dropped_id_or_group_columns(tmp_path):
    result = fit_people(tmp_path, drop=["contact", "tag"], id=["who"], group="reference")
    assert find_stored_values(read_deployed_files(tmp_path), PEOPLE.columns) == []
    assert outfold.evaluate(result.model, FRAME).rows == 400
