"""The `model` argument of the API functions."""

from collections.abc import Sequence

from outfold.io.atomic_write import check_output_path
from outfold.model.model import Model
from outfold.model.serialization import load, resolve_model_path
from outfold.workflow.keywords import FilePath


def resolve_model(model: Model | FilePath, output: FilePath | None, inputs: Sequence[object]) -> Model:
    """Return `model`, loaded if it is a path, after checking that `output` is neither its file nor one of `inputs`."""
    if output is not None:
        check_output_path(output, inputs if isinstance(model, Model) else [*inputs, resolve_model_path(model)])
    return model if isinstance(model, Model) else load(model)
