"""The calls into LightGBM. No other module imports it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import lightgbm
import numpy as np

from outfold.data.table import Array
from outfold.exceptions import OptionError
from outfold.learners.out_of_core import DistributedRows, FileBackedRows
from outfold.learners.training_data import TargetArrays
from outfold.losses.base import BaseLoss
from outfold.model.lightgbm_text import parse_trees
from outfold.model.tree_ensemble import FLOAT32_MAX, TreeEnsemble
from outfold.parallel.time_budget import TimeBudget
from outfold.stats.sampling import sample_rows

type Parameters = Mapping[str, Any]
type BinnedData = lightgbm.Dataset

BINNING_PARAMETERS = {
    "max_bin": 255,
    "min_data_in_bin": 3,
    "bin_construct_sample_cnt": 30_000,
    "feature_pre_filter": False,
    "num_threads": 1,  # global to the process, and reset by any call that omits it
    "verbosity": -1,
}


def build_base_parameters(loss: BaseLoss, seed: int, *, is_monotone: bool = False) -> dict[str, Any]:
    """Return the parameters of a silent, single-threaded, deterministic fit of `loss` from an init score."""
    native = loss.native_objectives.get("lightgbm", {})
    native = loss.native_objectives.get("lightgbm_monotone", native) if is_monotone else native
    return {
        "objective": "none",  # the gradients then come from `loss`
        "num_class": loss.output_count,
        "metric": "none",
        "boost_from_average": False,
        "force_col_wise": True,
        "deterministic": True,
        "seed": seed,
        **BINNING_PARAMETERS,
        **native,
    }


def bin_matrix(
    matrix: Any,
    targets: TargetArrays,
    parameters: Parameters,
    categorical_indices: Sequence[int] = (),
    reference: BinnedData | None = None,
) -> BinnedData:
    """Return the binned form of a float32 `matrix`, which boosters with the same binning `parameters` can share.

    The bins are those of `reference`, if it is given.
    """
    return lightgbm.Dataset(
        matrix,
        targets.y,
        reference,
        weight=None if (targets.weight == 1).all() else targets.weight,
        init_score=targets.init_score.ravel("F"),
        categorical_feature=list(categorical_indices) or "auto",
        params=dict(parameters),
    )


def build_reference_bins(matrix: Array, parameters: Parameters) -> BinnedData:
    """Return bins for the columns of `matrix`, each with one more above its maximum.

    `extra_trees` never draws a column's last threshold, so it could not otherwise separate its two highest values.
    """
    padding_count = parameters["min_data_in_bin"]
    sample = sample_rows(matrix, parameters["bin_construct_sample_cnt"] - padding_count)
    padding = np.tile(np.minimum(np.abs(np.fmax.reduce(sample)), FLOAT32_MAX / 4) * 2 + 1, (padding_count, 1))
    return lightgbm.Dataset(np.vstack([sample, padding]), params=dict(parameters))


def bin_file(
    rows: FileBackedRows, column_indices: Sequence[int], parameters: Parameters, reference: BinnedData
) -> BinnedData:
    """Return the given columns of `rows`, which are read in batches, in the bins of `reference`."""
    return bin_matrix(_RowSequence(rows, column_indices), rows.targets, parameters, reference=reference)


class LightGBMBooster:
    """A LightGBM model in training. Round ranges include `start` and exclude `stop`."""

    def __init__(self, loss: BaseLoss, parameters: Parameters, data: BinnedData) -> None:
        self._parameters, self._learning_rate = parameters, parameters.get("learning_rate", 0.1)
        self._objective = _CustomObjective(loss).compute_for_dataset if parameters["objective"] == "none" else None
        try:
            self._booster = lightgbm.Booster(dict(parameters), data)
        except lightgbm.basic.LightGBMError as error:
            raise OptionError(f"LightGBM rejected the learner's parameters: {str(error).strip()}") from error

    def train_rounds(self, round_count: int, budget: TimeBudget, learning_rate: float | None = None) -> int:
        """Train `round_count` more rounds, or fewer if `budget` expires, and return the total number of rounds."""
        if learning_rate is not None and learning_rate != self._learning_rate:
            self._learning_rate, round_index = learning_rate, self._booster.current_iteration()
            extra_seed = _derive_extra_seed(self._parameters["seed"], round_index)
            self._booster.reset_parameter({"learning_rate": learning_rate, "extra_seed": extra_seed})
        for _ in range(round_count):
            self._booster.update(fobj=self._objective)
            if budget.is_expired:
                break
        return self._booster.current_iteration()

    def predict_rounds(self, matrix: Array, start: int, stop: int) -> Array:
        """Return the sum of a range of rounds, with the shape (rows, outputs)."""
        raw = self._booster.predict(matrix, start, stop - start, raw_score=True, num_threads=1)
        return np.reshape(raw, (len(matrix), -1))

    def predict_leaves(self, matrix: Array, stop: int) -> Array:
        """Return each row's leaf index in each tree of the first `stop` rounds."""
        return np.reshape(self._booster.predict(matrix, 0, stop, pred_leaf=True, num_threads=1), (len(matrix), -1))

    def to_text(self, start: int, stop: int) -> str:
        """Return a range of rounds in LightGBM's text format."""
        return self._booster.model_to_string(stop - start, start)

    def get_split_gains(self, stop: int | None = None) -> Array:
        """Return each feature's total split gain in the first `stop` rounds, or in all."""
        return self._booster.feature_importance("gain", stop)


def train_data_parallel(
    loss: BaseLoss,
    parameters: Parameters,
    rows: DistributedRows,
    column_indices: Sequence[int],
    learning_rates: Sequence[float],
) -> TreeEnsemble:
    """Train one round for each of `learning_rates` on the workers that hold `rows`."""
    from lightgbm.dask import DaskLGBMRegressor

    parameters = {name: value for name, value in parameters.items() if name != "num_threads"}
    if parameters["objective"] == "none":
        parameters["objective"] = _CustomObjective(loss)
    model = DaskLGBMRegressor(client=rows.client, n_estimators=len(learning_rates), tree_learner="data", **parameters)
    features, y, weight, init_score = rows.to_dask_arrays(column_indices, loss.output_count)
    extra_seeds = [_derive_extra_seed(parameters["seed"], index) for index in range(len(learning_rates))]
    schedule: Callable[..., Any] = lightgbm.reset_parameter(learning_rate=list(learning_rates), extra_seed=extra_seeds)
    with rows.client.as_current():  # LightGBM waits through the default client, whichever it was given
        init_score = init_score if loss.output_count > 1 else init_score[:, 0]
        model.fit(features, y, sample_weight=weight, init_score=init_score, callbacks=[schedule])
    return parse_trees(model.booster_.model_to_string())


def _derive_extra_seed(seed: int, round_index: int) -> int:
    """Return a new seed for `extra_trees`, whose random thresholds would otherwise repeat after a parameter reset."""
    return int(np.random.default_rng([seed, round_index]).integers(2**30))


class _CustomObjective:
    def __init__(self, loss: BaseLoss) -> None:
        self._loss = loss

    def __call__(self, y: Array, raw: Array, weight: Array | None) -> tuple[Array, Array]:
        gradient, hessian = self._loss.compute_gradient_hessian(y, raw.reshape(len(y), -1))
        factor = 1.0 if weight is None else weight[:, None]
        return (gradient * factor).reshape(raw.shape), (hessian * factor).reshape(raw.shape)

    def compute_for_dataset(self, raw: Array, data: Any) -> tuple[Array, Array]:
        return self(data.get_label(), raw, data.get_weight())


class _RowSequence(lightgbm.Sequence):
    batch_size = 65_536

    def __init__(self, rows: FileBackedRows, column_indices: Sequence[int]) -> None:
        self._rows, self._column_indices = rows, column_indices

    def __len__(self) -> int:
        return len(self._rows.targets.y)

    def __getitem__(self, index: Any) -> Array:
        if isinstance(index, slice):
            return self._rows.read_features(range(len(self))[index], self._column_indices)
        return self[index : index + 1][0].astype(np.float64)  # LightGBM samples bin edges in float64 only
