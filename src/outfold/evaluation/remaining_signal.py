"""The check that some signal remains after the audit excluded target leakage."""

import numpy as np

from outfold.audit.audited_dataset import AuditedDataset
from outfold.data.dataset import Dataset
from outfold.exceptions import DataError, format_names
from outfold.metrics.scoring import Score, get_metric
from outfold.stats.association import ScreeningSample, bin_predictor

_MIN_Z_SCORE = 4


def require_remaining_signal(audited: AuditedDataset, score: Score, baseline: Score) -> None:
    """Raise DataError if leaks were excluded, `score` does not beat `baseline`, and no remaining input has signal."""
    leaks = [name for finding in audited.audit.findings if finding.kind == "leak" for name in finding.columns]
    names = [name for name in leaks if name in audited.audit.excluded_columns]
    if names and not _beats_baseline(audited.metric, score, baseline) and not _has_predictive_column(audited.dataset):
        raise DataError(
            f"The audit excluded {format_names(names)} as a leak of {audited.target.name!r}, and no other input "
            "predicts it. Pass `keep=` for each column that is known before the target, or `drop=` to fit without it."
        )


def _beats_baseline(metric: str, score: Score, baseline: Score) -> bool:
    if baseline.value is None or score.low is None or score.high is None:
        return False
    return score.low > baseline.value if get_metric(metric).higher_is_better else score.high < baseline.value


def _has_predictive_column(dataset: Dataset) -> bool:
    screening = ScreeningSample(dataset.table, dataset.y, dataset.class_count)
    assert screening.target is not None
    return any(
        screening.target.compute_explained_variance(bins) * screening.sample.row_count
        > _MIN_Z_SCORE * np.sqrt(2 * len(bins))
        for name, groups in screening.groups.items()
        # Coarse bins detect a weak monotone effect that fine bins miss.
        for bins in (bin_predictor(screening.sample[name], groups), groups.merge_into_bins(3))
    )
