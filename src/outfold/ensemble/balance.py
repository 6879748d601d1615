"""The balance property: with a log link, predictions add up to the actual total.

Only an unpenalized Poisson fit has it by itself. Tweedie and gamma fits, shrinkage and ensembling all miss the total.
"""

from collections.abc import Iterable
from math import inf, log

from outfold.data.dataset import Dataset
from outfold.losses.link import Link, add_offset
from outfold.model.additive_model import AdditiveModel

_MAX_LOG_EXCESS = 0.009  # keeps the training total within 1 %


def compute_balance_shift(actual_total: float, predicted_total: float) -> float:
    """Return the change of the raw prediction that scales `predicted_total` to `actual_total`."""
    return log(actual_total / predicted_total) if 0 < actual_total < inf and 0 < predicted_total < inf else 0.0


def balance_totals(model: AdditiveModel, batches: Iterable[Dataset], has_target_encodings: bool) -> AdditiveModel:
    """Return the log-link `model` with the bias at which its weighted total over `batches` is the actual one.

    A target encoding of a training row includes its own target, which inflates the total of those rows but not that
    of new rows. If the model `has_target_encodings`, it therefore keeps a small excess.
    """
    actual_total = predicted_total = 0.0
    for batch in batches:
        volume = batch.weights if batch.exposure is None else batch.weights * batch.exposure
        actual_total += batch.weights @ batch.target
        predicted_total += volume @ Link.LOG.inverse_transform(add_offset(model.predict_raw(batch.table), batch.offset))
    shift = compute_balance_shift(actual_total, predicted_total)
    if has_target_encodings and shift < 0:
        shift = min(shift + _MAX_LOG_EXCESS, 0)
    return model.shift_bias(shift)
