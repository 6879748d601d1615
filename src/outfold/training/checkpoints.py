"""Fold results on disk, so that an interrupted fit can resume. They are arrays and JSON, never code."""

import json
import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from outfold.inspection.importance import FeatureContributions
from outfold.io.atomic_write import write_atomically
from outfold.model_selection.early_stopping import LearningCurve
from outfold.parallel.executor import Executor
from outfold.training.tasks import FoldResult, FoldTask

logger = logging.getLogger(__name__)


class CheckpointExecutor:
    """An executor of fold tasks that skips those whose result is saved.

    Parameters
    ----------
    executor : Executor
        Runs the other tasks.
    output_directory : Path
        Checkpoints are saved in its subdirectory `.unfinished`.
    cache_key : str
        Identifies the data and the options.
    """

    def __init__(self, executor: Executor, output_directory: Path, cache_key: str) -> None:
        self._executor, self._directory, self._cache_key = executor, output_directory / ".unfinished", cache_key

    @property
    def worker_count(self) -> int:
        """The number of tasks that run at once."""
        return self._executor.worker_count

    def map(self, function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]) -> Iterator[Any]:
        """Yield the saved or the computed result of each task in `items`, in order."""
        paths = [self._get_path(task) for task in items]
        saved_results = [_load_checkpoint(path) for path in paths]
        pending = [task for task, saved in zip(items, saved_results, strict=True) if saved is None]
        computed_results = self._executor.map(function, shared, pending)
        for path, saved in zip(paths, saved_results, strict=True):
            result = saved or next(computed_results)
            if saved is None and isinstance(result, FoldResult):
                _save_checkpoint(result, path)
            yield result

    def remove_checkpoints(self) -> None:
        """Delete the checkpoint directory."""
        shutil.rmtree(self._directory, ignore_errors=True)

    def _get_path(self, task: FoldTask) -> Path:
        digest = sha256(repr((self._cache_key, task.fold_index, task.candidates, task.last_stages)).encode())
        return self._directory / f"{digest.hexdigest()[:24]}.npz"


def _save_checkpoint(result: FoldResult, path: Path) -> None:
    arrays: dict[str, Any] = {"row_indices": result.row_indices, "init_score": result.init_score}
    arrays |= {f"contributions {name}": array for name, array in vars(result.contributions).items()}
    curves = {}
    for index, (name, curve) in enumerate(result.learning_curves.items()):
        curves[name] = vars(curve) | {"raw_predictions": list(curve.raw_predictions)}
        arrays |= {f"raw {index} {stage}": raw for stage, raw in curve.raw_predictions.items()}
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(file, metadata=json.dumps([curves, result.errors]), **arrays)


def _load_checkpoint(path: Path) -> FoldResult | None:
    if not path.exists():
        return None
    try:
        with np.load(path) as arrays:
            curves, errors = json.loads(str(arrays["metadata"]))
            for index, curve in enumerate(curves.values()):
                curve["raw_predictions"] = {stage: arrays[f"raw {index} {stage}"] for stage in curve["raw_predictions"]}
            contributions = {name.split()[1]: arrays[name] for name in arrays if name.startswith("contributions ")}
            learning_curves = {name: LearningCurve(**curve) for name, curve in curves.items()}
            return FoldResult(
                arrays["row_indices"],
                arrays["init_score"],
                learning_curves,
                FeatureContributions(**contributions),
                errors,
            )
    except Exception:  # a damaged zip file can raise almost any type
        logger.info("The checkpoint %s is unreadable, so its fold is fitted again.", path, exc_info=True)
        return None
