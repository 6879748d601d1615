"""Gradient boosting with XGBoost."""

import json
from typing import Any

import numpy as np
import xgboost

from outfold.data.table import Array
from outfold.learners.boosting import BaseBoostingLearner
from outfold.learners.config import Learner, ProblemSize
from outfold.learners.training_data import TrainingData
from outfold.model.tree_ensemble import TreeEnsemble
from outfold.parallel.time_budget import TimeBudget


class XGBoostLearner(BaseBoostingLearner):
    """Gradient-boosted trees. The parameters are passed to XGBoost as they are."""

    kind = "xgboost"

    def __init__(self, config: Learner, data: TrainingData) -> None:
        super().__init__(config, data)
        matrix = data.dataset.table.to_matrix(self.feature_names)
        self._matrix = xgboost.QuantileDMatrix(
            matrix, data.y, weight=data.weight, base_margin=data.init_score, nthread=1
        )
        native = data.loss.native_objectives.get("xgboost", {})
        parameters = {"nthread": 1, "seed": data.dataset.seed, "verbosity": 0, **native}
        if data.monotone_constraints:
            parameters["monotone_constraints"] = tuple(self.monotone_constraints)
        self._objective = None if native else self._compute_gradient_hessian
        self._booster = xgboost.Booster(parameters | self.parameters, [self._matrix])

    @classmethod
    def get_default_config(cls, size: ProblemSize) -> Learner:
        parameters = {
            "eta": size.scale_learning_rate(0.06),
            "max_depth": 5,
            "subsample": 0.8,
            "colsample_bytree": size.adjust_feature_fraction(0.5),
        }
        return Learner(cls.kind, cls.kind, parameters=parameters)

    def train_rounds(self, start: int, stop: int, budget: TimeBudget) -> int:
        for round_index in range(start, stop):
            self._booster.update(self._matrix, round_index, self._objective)
            if budget.is_expired:
                break
        return self._booster.num_boosted_rounds()

    def predict_rounds(self, matrix: Array, start: int, stop: int) -> Array:
        zeros = np.zeros((len(matrix), self.data.loss.output_count))
        return self._booster.inplace_predict(
            matrix, iteration_range=(start, stop), predict_type="margin", base_margin=zeros
        )

    def extract_trees(self, start: int, stop: int) -> TreeEnsemble:
        model = json.loads(self._booster[start:stop].save_raw("json"))["learner"]["gradient_booster"]["model"]
        return TreeEnsemble.concatenate([self._convert_tree(tree) for tree in model["trees"]])

    def _compute_gradient_hessian(self, raw: Array, _: object) -> tuple[Array, Array]:
        gradient, hessian = self.data.loss.compute_gradient_hessian(self.data.y, raw.reshape(len(raw), -1))
        return gradient * self.data.weight[:, None], hessian * self.data.weight[:, None]

    def _convert_tree(self, tree: dict[str, Any]) -> TreeEnsemble:
        values = np.array(tree["split_conditions"], np.float32)  # thresholds and leaf values
        return TreeEnsemble.from_nodes(
            self.data.loss.output_count,
            children=(np.array(tree["left_children"]), np.array(tree["right_children"])),
            feature=np.array(tree["split_indices"]),
            threshold=np.nextafter(values, np.float32(-np.inf)),  # XGBoost's comparison is strict
            missing_left=np.array(tree["default_left"]),
            value=values,
            row_counts=np.ceil(np.array(tree["sum_hessian"]) / tree["sum_hessian"][0] * self.data.dataset.row_count),
        )
