"""The kinds of learner, by name."""

from pkgutil import resolve_name

from outfold.exceptions import MissingDependencyError, OptionError, build_unknown_name_error
from outfold.learners.base import BaseLearner

# A built-in learner is imported on first use, because its library is slow to import or optional.
_LEARNERS: dict[str, str | type[BaseLearner]] = {
    "lightgbm": "outfold.learners.lightgbm:LightGBMLearner",
    "forest": "outfold.learners.lightgbm:RandomForestLearner",
    "extra_trees": "outfold.learners.extra_trees:ExtraTreesLearner",
    "linear": "outfold.learners.linear:LinearLearner",
    "network": "outfold.learners.mlp:MLPLearner",
    "glm": "outfold.learners.glm:GLMLearner",
    "scorecard": "outfold.learners.scorecard:ScorecardLearner",
    "xgboost": "outfold.learners.xgboost:XGBoostLearner",
    "catboost": "outfold.learners.catboost:CatBoostLearner",
}


def register_learner[T: type[BaseLearner]](learner_class: T) -> T:
    """Make a learner available to `learner=` and to recipes, under its `kind`. It also works as a class decorator.

    Parameters
    ----------
    learner_class : subclass of BaseLearner
        Its `kind` must be unused, except by an earlier definition of the same class.

    Returns
    -------
    type
        `learner_class`, unchanged.
    """
    if not (isinstance(learner_class, type) and issubclass(learner_class, BaseLearner)):
        raise OptionError(f"learner_class must be a subclass of BaseLearner, not {learner_class!r}.")
    if not isinstance(kind := getattr(learner_class, "kind", None), str):
        raise OptionError(f"{learner_class.__name__} must set the class attribute `kind` to a string.")
    if _get_path(_LEARNERS.get(kind, learner_class)) != _get_path(learner_class):
        raise OptionError(f"The learner kind {kind!r} is already registered, by {_get_path(_LEARNERS[kind])}.")
    _LEARNERS[kind] = learner_class
    return learner_class


def get_learner_kinds() -> list[str]:
    """Return the kinds of the built-in and the registered learners."""
    return list(_LEARNERS)


def get_learner_class(kind: str) -> type[BaseLearner]:
    """Return the class of the learner `kind`, importing its library."""
    if kind not in _LEARNERS:
        raise build_unknown_name_error("learner", kind, _LEARNERS)
    entry = _LEARNERS[kind]
    try:
        return resolve_name(entry) if isinstance(entry, str) else entry
    except ModuleNotFoundError as error:
        message = f"The learner {kind!r} needs the package {error.name}. Install it with: pip install {error.name}"
        raise MissingDependencyError(message) from error


def _get_path(entry: str | type[BaseLearner]) -> str:
    return entry if isinstance(entry, str) else f"{entry.__module__}:{entry.__qualname__}"
