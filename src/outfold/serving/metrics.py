"""The Prometheus metrics of a server. Labels hold column names, and never a row's values."""

import os
from collections.abc import Iterator
from functools import cache
from math import log10

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector

from outfold.data.target import Task
from outfold.model.model import Model
from outfold.serving.scoring import NEW_MISSING_VALUE, UNSEEN_CATEGORY, ScoredRows

MULTIPROCESS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"

_LATENCY_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_PROBABILITY_BUCKETS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.03, *(step / 20 for step in range(1, 20)), 0.99)
_BUCKETS_PER_DECADE = 8


class ServerMetrics:
    """The counters and histograms of one application. `model` determines the buckets of the score."""

    def __init__(self, model: Model) -> None:
        registry = self._registry = CollectorRegistry()
        requests = Counter("outfold_requests", "Prediction requests.", ["status"], registry=registry)
        self._get_request_counter = cache(requests.labels)
        self._latency = Histogram(
            "outfold_request_duration_seconds",
            "The latency of prediction requests.",
            buckets=_LATENCY_BUCKETS,
            registry=registry,
        )
        self._scores = Histogram(
            "outfold_score", "The score of each row.", buckets=_choose_score_buckets(model), registry=registry
        )
        self._warnings = {
            kind: Counter(name, description, ["column"], registry=registry)
            for kind, name, description in (
                (UNSEEN_CATEGORY, "outfold_unseen_categories", "Categories that did not occur in training."),
                (NEW_MISSING_VALUE, "outfold_new_missing_values", "Missing values in columns that had none."),
            )
        }
        self._reloads = Counter("outfold_model_reloads", "Changes of the model file.", ["result"], registry=registry)

    def record_request(self, status: int, seconds: float) -> None:
        """Count a prediction request that was answered with `status` after `seconds`."""
        self._get_request_counter(status).inc()
        self._latency.observe(seconds)

    def record_rows(self, scored: ScoredRows) -> None:
        """Count the scores and the warnings of `scored`."""
        for score in scored.scores:
            self._scores.observe(score)
        for warning in scored.warnings:
            self._warnings[warning["kind"]].labels(warning["column"]).inc()

    def record_reload(self, is_loaded: bool) -> None:
        """Count an attempt to load a changed model file."""
        self._reloads.labels("loaded" if is_loaded else "failed").inc()

    def render_text(self, digest: str) -> bytes:
        """Return the metrics of all workers in the Prometheus text format, with `digest` as the current model."""
        source = MultiProcessCollector(None) if MULTIPROCESS_VARIABLE in os.environ else self._registry
        return generate_latest(source) + generate_latest(_DigestCollector(digest))


class _DigestCollector:
    """Exposes only the current digest. A stored gauge would keep a series for every model that was ever served."""

    def __init__(self, digest: str) -> None:
        self._digest = digest

    def collect(self) -> Iterator[Metric]:
        metric = GaugeMetricFamily("outfold_model_info", "The model being served.", labels=["digest"])
        metric.add_metric([self._digest], 1)
        yield metric


def _choose_score_buckets(model: Model) -> list[float]:
    """Return fixed buckets for probabilities, or logarithmic ones around the magnitude of a regression's target."""
    if model.target.task is not Task.REGRESSION:
        return list(_PROBABILITY_BUCKETS)
    magnitude = abs(model.link.inverse_transform(np.array([model.baseline])).item())
    if model.validation and "mae" in model.validation.scores:  # the baseline of a centered target is near 0
        magnitude = max(magnitude, model.validation.scores["mae"].value)
    exponent = round(log10(magnitude or 1))
    edges = [float(f"{edge:.2g}") for edge in np.logspace(exponent - 2, exponent + 2, 4 * _BUCKETS_PER_DECADE + 1)]
    is_nonnegative = model.bounds[0] is not None and model.bounds[0] >= 0
    return edges if is_nonnegative else [*(-edge for edge in reversed(edges)), 0, *edges]
