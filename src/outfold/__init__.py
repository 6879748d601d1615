"""AutoML for tables: from raw data to a model that you can trust and ship."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from outfold.utils.version import __version__ as __version__

if TYPE_CHECKING:
    from outfold import steps as steps
    from outfold.estimators.predictors import Classifier as Classifier
    from outfold.estimators.predictors import Regressor as Regressor
    from outfold.estimators.recipe import Recipe as Recipe
    from outfold.estimators.selector import Selector as Selector
    from outfold.exceptions import DataWarning as DataWarning
    from outfold.exceptions import InputError as InputError
    from outfold.learners.base import BaseLearner as BaseLearner
    from outfold.learners.base import LearnerTags as LearnerTags
    from outfold.learners.config import Learner as Learner
    from outfold.learners.registry import register_learner as register_learner
    from outfold.model.model import Model as Model
    from outfold.model.reason_codes import read_reason_codes as read_reason_codes
    from outfold.model.serialization import load as load
    from outfold.workflow.demo import demo as demo
    from outfold.workflow.evaluate import evaluate as evaluate
    from outfold.workflow.export import export as export
    from outfold.workflow.fit import fit as fit
    from outfold.workflow.monitor import monitor as monitor
    from outfold.workflow.predict import predict as predict
    from outfold.workflow.prepare import prepare as prepare
    from outfold.workflow.profile import profile as profile
    from outfold.workflow.select import select as select
    from outfold.workflow.serve import create_app as create_app
    from outfold.workflow.serve import serve as serve

# Each name is imported on first use, so that `--help` and scoring do not import the training libraries.
_MODULE_BY_NAME = {
    "BaseLearner": "learners.base",
    "Classifier": "estimators.predictors",
    "DataWarning": "exceptions",
    "InputError": "exceptions",
    "Learner": "learners.config",
    "LearnerTags": "learners.base",
    "Model": "model.model",
    "Recipe": "estimators.recipe",
    "Regressor": "estimators.predictors",
    "Selector": "estimators.selector",
    "create_app": "workflow.serve",
    "demo": "workflow.demo",
    "evaluate": "workflow.evaluate",
    "export": "workflow.export",
    "fit": "workflow.fit",
    "load": "model.serialization",
    "monitor": "workflow.monitor",
    "predict": "workflow.predict",
    "prepare": "workflow.prepare",
    "profile": "workflow.profile",
    "read_reason_codes": "model.reason_codes",
    "register_learner": "learners.registry",
    "select": "workflow.select",
    "serve": "workflow.serve",
}


def __getattr__(name: str) -> Any:
    if name == "steps":
        return import_module("outfold.steps")
    if name in _MODULE_BY_NAME:
        return getattr(import_module(f"outfold.{_MODULE_BY_NAME[name]}"), name)
    raise AttributeError(f"module 'outfold' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_MODULE_BY_NAME, "steps"]
