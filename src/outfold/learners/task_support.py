"""The check that a learner can fit a task, which `fit` and `select` share."""

from outfold.data.target import Task
from outfold.exceptions import OptionError
from outfold.learners.base import BaseLearner


def check_learner_task(learner_class: type[BaseLearner], task: Task) -> None:
    """Raise OptionError if `learner_class` cannot fit `task`."""
    if task not in learner_class.tags.tasks:
        kind, supported = learner_class.kind, " and ".join(learner_class.tags.tasks)
        raise OptionError(f"The learner {kind!r} is for {supported} tasks, and this one is {task}. See `task=`.")
