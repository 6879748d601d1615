"""The result of `fit`, and the directory that it is saved in."""

import io
import json
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from outfold.audit.audited_dataset import AuditedDataset
from outfold.exceptions import OutputError
from outfold.findings import Finding
from outfold.inspection.effects import ContributionSample, FeatureEffect
from outfold.io.atomic_write import check_output_path, write_files_atomically, write_text_atomically
from outfold.metrics.scoring import Score
from outfold.preprocessing.pipeline import FittedStep
from outfold.preprocessing.registry import ChangeDescription, describe_step
from outfold.profiling.table_profile import TableProfile, profile_table_sample
from outfold.results.evaluation import EvaluationResult
from outfold.training.ensemble_comparison import EnsembleComparison
from outfold.training.out_of_fold import Leaderboard, LearnerResult
from outfold.training.record import TrainingRecord
from outfold.utils.version import __version__

_REPORTED_LIBRARIES = ("numpy", "polars", "lightgbm", "xgboost", "catboost")
# The model is renamed last, so a directory that has it has these other files too.
_RUN_FILE_NAMES = ("predictions.csv", "oof.parquet", "recipe.toml", "model.outfold")
_ARTIFACT_NAMES = (*_RUN_FILE_NAMES, "summary.json", "report.html")


@dataclass(frozen=True, eq=False, repr=False)
class FitResult(EvaluationResult):
    """The result of `fit`. It also has the attributes of `EvaluationResult`, with out-of-fold scores.

    Attributes
    ----------
    oof : polars.DataFrame
        Each training row's out-of-fold prediction and fold. Both are null for a row that no fold validates on.
    learner_oof : polars.DataFrame
        Each ensemble member's out-of-fold predictions for the same rows, in the columns of `Model.predict_learners`.
    leaderboard : polars.DataFrame
        The `score` of the ensemble and of each learner on the same `rows`, best first.
    fold_scores : list of Score
        The score of each fold, in the model's metric.
    random_fold_score : Score or None
        The score of a fast fit on random folds, if the folds are grouped or out of time.
    ensemble_comparison : EnsembleComparison or None
        For a glm or a scorecard, its `score` and the `ensemble_score` of the effort `fast`, on the same rows.
    importance : polars.DataFrame
        Each `column`'s `importance`, with its standard deviation over the folds as `spread`.
    learners : list of LearnerResult
        The leaderboard: each learner's `name`, `loss`, `score` and ensemble `weight`.
    training : TrainingRecord
        The effort, rows and rounds that ran, and why each member stopped.
    caveats : list of str
        The reasons why the scores are optimistically biased, if any.
    recipe : str
        The text of recipe.toml.
    command : str
        The command line that repeats the run.
    """

    audited_dataset: AuditedDataset
    random_fold_score: Score | None
    fold_scores: list[Score]
    fold_sizes: list[tuple[int, int]]  # the training and validation row counts
    threshold_reason: str
    caveats: list[str]
    oof_query: pl.LazyFrame  # lazy, so that a long table's is written without being materialized
    learner_oof_query: pl.LazyFrame
    importance: pl.DataFrame
    effects: list[FeatureEffect]  # of the most important columns, on the scale of the link
    contribution_samples: list[ContributionSample]
    learner_comparison: Leaderboard
    training: TrainingRecord
    command: str
    steps: tuple[FittedStep, ...]
    recipe: str
    fingerprint: str
    options: dict[str, Any]  # seed, effort and folds
    write_test_predictions: Callable[[Path], list[Finding]] | None
    seconds: float
    ensemble_comparison: EnsembleComparison | None = None

    @cached_property
    def oof(self) -> pl.DataFrame:
        """The out-of-fold predictions."""
        return self.oof_query.collect()

    @cached_property
    def learner_oof(self) -> pl.DataFrame:
        """The out-of-fold predictions of each ensemble member."""
        return self.learner_oof_query.collect()

    @property
    def leaderboard(self) -> pl.DataFrame:
        """The scores of the ensemble and of each learner."""
        return self.learner_comparison.to_frame()

    @cached_property
    def facts(self) -> TableProfile:
        """The profile of the training table."""
        audited = self.audited_dataset
        profile = profile_table_sample(
            self.model.schema,
            audited.table,
            audited.target,
            audited.dataset.target,
            audited.test_table,
            audited.raw_table,
            self.importance["column"].to_list(),
        )
        return replace(profile, test_row_count=audited.test_row_count)

    @property
    def learners(self) -> list[LearnerResult]:
        """Each learner's result, by ascending validation loss."""
        return self.learner_comparison.learners

    @property
    def versions(self) -> dict[str, str]:
        """The versions of outfold, Python and the libraries in use."""
        libraries = {name: sys.modules[name].__version__ for name in _REPORTED_LIBRARIES if name in sys.modules}
        return {"outfold": __version__, "python": sys.version.split()[0], **libraries}

    @property
    def step_descriptions(self) -> list[tuple[str, list[ChangeDescription]]]:
        """Each step's name, with what it fitted on all rows."""
        return [(type(fitted.step).__name__, describe_step(fitted)) for fitted in self.steps]

    def summary(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        comparison = self.learner_comparison
        return super().summary() | {
            "task_reason": self.model.target.task_reason,
            "used": self.model.schema.input_names,
            "split": self.audited_dataset.split_kind,
            "split_description": self.audited_dataset.split_description,
            "fold_scores": [score.value for score in self.fold_scores],
            "caveats": self.caveats,
            "importance": self.importance.to_dicts(),
            "random_fold_score": self.random_fold_score and self.random_fold_score.to_dict(),
            "ensemble_comparison": self.ensemble_comparison and self.ensemble_comparison.to_dict(),
            "learners": [
                {"name": r.name, "weight": r.weight, "loss": r.loss, "score": r.score.value, "size": r.size}
                for r in self.learners
            ],
            "ensemble": {
                "loss": comparison.ensemble_loss,
                "score": comparison.ensemble_score.value,
                "rows": comparison.row_count,
            },
            "training": self.training.to_dict(),
            "command": self.command,
            "fingerprint": self.fingerprint,
            "version": __version__,
            **self.options,
            "seconds": round(self.seconds, 2),
        }

    def to_json(self) -> str:
        """Return the text of summary.json."""
        return json.dumps(self.summary(), indent=1, allow_nan=False)

    def to_html(self) -> str:
        """Return the report as one self-contained page."""
        from outfold.reporting.html import render_fit_report

        return render_fit_report(self)

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the model and the run's other files to the directory `path`, all or none, then the summary and report.

        Parameters
        ----------
        path : path
            The output directory.
        overwrite : bool, default=False
            Replace a finished run.
        """
        directory, oof = Path(path), io.BytesIO()  # written by Python, whose errors name a full disk
        check_output_directory(directory, overwrite)
        names = _RUN_FILE_NAMES[1:] if self.write_test_predictions is None else _RUN_FILE_NAMES
        self.oof_query.sink_parquet(oof)
        with write_files_atomically([directory / name for name in names]) as temporary_paths:
            paths = dict(zip(names, temporary_paths, strict=True))
            if self.write_test_predictions is not None:  # first, because the summary and the report list its findings
                findings = self.write_test_predictions(paths["predictions.csv"])
                self.findings.extend(f for f in findings if f.kind == "formula" and f not in self.findings)
            self.model.save(paths["model.outfold"])
            paths["oof.parquet"].write_bytes(oof.getbuffer())
            paths["recipe.toml"].write_text(self.recipe, "utf-8")
        for name in set(_ARTIFACT_NAMES).difference(names):
            (directory / name).unlink(missing_ok=True)  # from an earlier model
        try:
            write_text_atomically(directory / "summary.json", self.to_json())
            write_text_atomically(directory / "report.html", self.to_html())
        except (MemoryError, OutputError) as error:
            reason = error if isinstance(error, OutputError) else "Out of memory."
            raise OutputError(f"The model is saved in {directory}, but its report is not. {reason}") from error


def has_artifacts(directory: Path) -> bool:
    """Return whether `directory` has any file of a saved run."""
    return any((directory / name).exists() for name in _ARTIFACT_NAMES)


def check_output_directory(directory: Path, overwrite: bool, inputs: Collection[object] = ()) -> None:
    """Raise OutputError if a run cannot be saved in `directory`, or would replace one of `inputs`."""
    if has_artifacts(directory) and not overwrite:
        raise OutputError(f"{directory} already holds a run. Choose another directory, or pass `overwrite=True`.")
    for name in _ARTIFACT_NAMES:
        check_output_path(directory / name, inputs)
