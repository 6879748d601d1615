"""The part of a `FitResult` that a pickled estimator keeps."""

from dataclasses import dataclass, fields
from typing import Any

import polars as pl

from outfold.findings import Finding
from outfold.metrics.scoring import Score
from outfold.model.model import Model
from outfold.results.fit import FitResult


@dataclass(frozen=True, eq=False, repr=False)
class FitSummary:
    """The attributes of a `FitResult` that hold no training rows, under the same names."""

    model: Model
    rows: int
    scores: dict[str, Score]
    baseline: dict[str, Score]
    fold_scores: list[Score]
    random_fold_score: Score | None
    findings: list[Finding]
    caveats: list[str]
    importance: pl.DataFrame
    leaderboard: pl.DataFrame
    recipe: str
    options: dict[str, Any]
    seconds: float
    _summary: dict[str, Any]

    @classmethod
    def from_fit_result(cls, result: FitResult) -> FitSummary:
        """Return the attributes of `result` that hold no rows."""
        copied = {field.name: getattr(result, field.name) for field in fields(cls) if field.name != "_summary"}
        return cls(**copied, _summary=result.summary())

    def summary(self) -> dict[str, Any]:
        """Return what `FitResult.summary` returned."""
        return self._summary

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"The run_ of a pickled estimator has no attribute {name!r}: it holds no training rows. "
            "Use `oof`, `to_html` and `save` before pickling."
        )

    def __repr__(self) -> str:
        return f"<FitSummary of {self.rows:,} rows: {self.model.metric} {self.scores[self.model.metric].value}>"
