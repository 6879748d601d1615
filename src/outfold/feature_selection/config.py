"""The options of a selection. `--help` imports this module, so its imports must be fast."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite, nan
from numbers import Integral, Real
from typing import Any

from outfold.exceptions import OptionError, build_unknown_name_error, format_names

SELECTION_METHODS = (
    "probe", "variance", "correlation", "univariate", "mrmr", "exhaustive", "forward", "backward",
    "floating-forward", "floating-backward", "rfe", "importance", "permutation",
)  # fmt: skip
SELECTION_LEARNERS = ("lightgbm", "forest", "linear")  # the kinds that have a faster form for selection
MAX_FITTED_COLUMNS = 512  # in a model of `probe`, or of a path beyond the selected columns

_METHODS_BY_OPTION = {
    "threshold": ("variance", "correlation", "univariate", "importance", "permutation", "probe"),
    "start": ("forward",),
    "floating": ("forward", "backward"),
}


@dataclass(frozen=True, kw_only=True)
class SelectionConfig:
    """The options of a selection.

    Parameters
    ----------
    method : str, default="probe"
        One of `SELECTION_METHODS`.
    k : int, optional
        The number of columns to keep. By default the method's stopping rule decides.
    learner : str or estimator, default="lightgbm"
        A built-in or registered kind of learner, or a scikit-learn estimator.
    threshold : float, "median" or "mean", optional
        The cut-off on the method's measure.
    start : sequence of str, default=()
        The initial columns of a forward search.
    floating : bool, default=False
        Let a forward or backward search undo a step.
    exact : bool, default=False
        Fit the full learner on every fold for every candidate, without screening or racing.
    metric : str, optional
        The metric that compares subsets. By default it is log loss, RMSE, or with an exposure Poisson deviance.
    folds : int, default=5
        The number of cross-validation folds.
    max_rows : int, optional
        A longer table is sampled. The default is from 10,000 to 120,000, by the method and the number of columns.
    """

    method: str = "probe"
    k: int | None = None
    learner: Any = "lightgbm"
    threshold: float | str | None = None
    start: Sequence[str] = ()
    floating: bool = False
    exact: bool = False
    metric: str | None = None
    folds: int = 5
    max_rows: int | None = None

    def __post_init__(self) -> None:
        if self.method not in SELECTION_METHODS:
            raise build_unknown_name_error("selection method", self.method, SELECTION_METHODS)
        if not hasattr(self.learner, "fit") and self.learner not in SELECTION_LEARNERS:
            from outfold.learners.registry import get_learner_kinds

            if self.learner not in get_learner_kinds():
                raise build_unknown_name_error("learner for selection", self.learner, get_learner_kinds())
        for name, min_value in (("k", 1), ("folds", 2), ("max_rows", 10)):
            value = getattr(self, name)
            if value is not None and (not isinstance(value, Integral) or value < min_value):
                raise OptionError(f"`{name}=` must be an integer of at least {min_value}, not {value!r}.")
        is_set = {"threshold": self.threshold is not None, "start": len(self.start) > 0, "floating": self.floating}
        for name, methods in _METHODS_BY_OPTION.items():
            if is_set[name] and self.base_method not in methods:
                raise OptionError(
                    f"The method {self.method!r} takes no {name} option. "
                    f"`{name}=` applies to {format_names(methods, 6)}."
                )
        if self.k is not None and self.k < len(self.start_columns):
            raise OptionError(f"`k=` is {self.k}, fewer than the {len(self.start_columns)} columns in `start=`.")
        if self.threshold is not None:
            self._validate_threshold()

    @property
    def base_method(self) -> str:
        """`method` without the prefix "floating-"."""
        return self.method.removeprefix("floating-")

    @property
    def is_floating(self) -> bool:
        """Whether `floating` or `method` requests a floating search."""
        return self.floating or self.base_method != self.method

    @property
    def start_columns(self) -> list[str]:
        """The distinct names in `start`."""
        return [self.start] if isinstance(self.start, str) else list(dict.fromkeys(self.start))

    def _validate_threshold(self) -> None:
        is_fraction = self.base_method in ("correlation", "probe")
        if self.k is not None and self.base_method != "correlation":
            raise OptionError("Pass `k=` or `threshold=`, not both.")
        if self.threshold in ("median", "mean") and not is_fraction:
            return
        value = float(self.threshold) if isinstance(self.threshold, Real) else nan
        if not isfinite(value) or (is_fraction and not 0 < value <= 1):
            expected = "a number above 0 and at most 1" if is_fraction else "a number, 'median' or 'mean'"
            raise OptionError(f"`threshold=` must be {expected} for {self.method!r}, not {self.threshold!r}.")
