"""Finding the loss for a metric."""

from collections.abc import Mapping
from dataclasses import MISSING, fields

from outfold.losses.base import BaseLoss
from outfold.losses.classification import BinaryLogLoss, MulticlassLogLoss
from outfold.losses.regression import SquaredError

type LossParameters = Mapping[str, float]  # such as {"quantile": 0.9}


def get_loss_classes(base: type[BaseLoss] = BaseLoss) -> dict[str, type[BaseLoss]]:
    """Return every subclass of `base` that sets a `name`, by that name."""
    classes = {vars(base)["name"]: base} if "name" in vars(base) else {}
    for subclass in base.__subclasses__():
        classes |= get_loss_classes(subclass)
    return classes


def get_parameter_names(loss_class: type[BaseLoss], *, required_only: bool = False) -> list[str]:
    """Return the parameters of `loss_class`, or with `required_only` those that have no default."""
    return [f.name for f in fields(loss_class) if f.init and (f.default is MISSING or not required_only)]


def create_loss(metric: str, class_count: int = 0, parameters: LossParameters | None = None) -> BaseLoss:
    """Return the loss to minimize for `metric`.

    Parameters
    ----------
    metric : str
        A regression metric with no loss of its own gets squared error.
    class_count : int, default=0
        The number of classes, or 0 for regression. Classification always uses log loss.
    parameters : mapping, optional
        Loss parameters. Those that the loss does not have are ignored.
    """
    if class_count:
        return BinaryLogLoss() if class_count == 2 else MulticlassLogLoss(class_count)
    loss_class = get_loss_classes().get(metric, SquaredError)
    names = get_parameter_names(loss_class)
    return loss_class(**{name: value for name, value in (parameters or {}).items() if name in names})
