"""Gradient boosting with CatBoost."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import catboost
import numpy as np

from outfold.data.table import Array
from outfold.exceptions import OptionError
from outfold.learners.boosting import BaseBoostingLearner
from outfold.learners.config import Learner, ProblemSize
from outfold.learners.training_data import TrainingData
from outfold.model.tree_ensemble import TreeEnsemble
from outfold.model.tree_predictor import TreePredictor
from outfold.parallel.time_budget import TimeBudget


class CatBoostLearner(BaseBoostingLearner):
    """Gradient-boosted oblivious trees. The parameters are passed to CatBoost as they are.

    CatBoost cannot pause a fit, so each stage is a new model whose baseline is the previous stage's prediction.
    """

    kind = "catboost"

    def __init__(self, config: Learner, data: TrainingData) -> None:
        super().__init__(config, data)
        if "catboost" not in data.loss.native_objectives:
            raise OptionError(f"The learner 'catboost' does not support the loss {data.loss!r}.")
        self._matrix, self._raw = data.dataset.table.to_matrix(self.feature_names), data.init_score
        y = data.y.astype(int) if data.loss.is_classification else data.y
        self._pool = catboost.Pool(self._matrix, y, weight=data.weight, thread_count=1)
        self._fit_parameters = {
            "thread_count": 1,
            "logging_level": "Silent",
            "allow_writing_files": False,
            "allow_const_label": True,
            **data.loss.native_objectives["catboost"],
            **({"monotone_constraints": self.monotone_constraints} if data.monotone_constraints else {}),
            **self.parameters,
        }
        self._trees_by_start_round: dict[int, TreeEnsemble] = {}

    @classmethod
    def get_default_config(cls, size: ProblemSize) -> Learner:
        parameters = {"learning_rate": size.scale_learning_rate(0.1), "depth": 5, "border_count": 128}
        return Learner(cls.kind, cls.kind, parameters=parameters)

    def train_rounds(self, start: int, stop: int, budget: TimeBudget) -> int:
        self._pool.set_baseline(self._raw)
        stage_parameters = {"iterations": stop - start, "random_seed": self.data.dataset.seed + start}
        model = catboost.CatBoost(self._fit_parameters | stage_parameters)
        try:
            model.fit(self._pool)
        except catboost.CatBoostError as error:
            raise OptionError(f"CatBoost rejected the learner {self.config.name!r}: {error}") from error
        with TemporaryDirectory() as directory:
            model.save_model(path := f"{directory}/model.json", "json")
            trees = json.loads(Path(path).read_text())["oblivious_trees"]
        outputs = range(self.data.loss.output_count)
        ensemble = TreeEnsemble.concatenate([self._convert_tree(tree, index) for tree in trees for index in outputs])
        self._trees_by_start_round[start] = ensemble
        self._raw = self._raw + TreePredictor(ensemble)(self._matrix)
        return stop

    def predict_rounds(self, matrix: Array, start: int, stop: int) -> Array:
        return TreePredictor(self.extract_trees(start, stop))(matrix)

    def extract_trees(self, start: int, stop: int) -> TreeEnsemble:
        stages = self._trees_by_start_round.items()
        return TreeEnsemble.concatenate([trees for first_round, trees in stages if start <= first_round < stop])

    def _convert_tree(self, tree: dict[str, Any], output_index: int) -> TreeEnsemble:
        """Expand an oblivious `tree`, whose last split is the highest bit of a leaf's index."""
        splits, output_count = (tree["splits"] or [])[::-1], self.data.loss.output_count
        node_count = 2 ** len(splits) - 1
        depths = np.log2(np.arange(1, node_count + 1)).astype(int)
        links = np.append(np.arange(node_count), ~np.arange(node_count + 1)).astype(np.int32)
        return TreeEnsemble(
            output_count=output_count,
            roots=links[:1],
            feature=np.array([split["float_feature_index"] for split in splits], np.int32)[depths],
            threshold=np.array([split["border"] for split in splits], np.float32)[depths],
            missing_left=np.ones(node_count, bool),
            left=links[1::2],
            right=links[2::2],
            leaf_value=np.array(tree["leaf_values"], np.float64)[output_index::output_count],
            leaf_row_counts=np.ceil(tree["leaf_weights"]),
        )
