"""Boosted trees through LightGBM, and extremely randomized trees through scikit-learn."""

from importlib.util import find_spec
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from farshore.errors import UsageError, require
from farshore.learners.base import register
from farshore.learners.head import Features, HeadLearner
from farshore.methods.base import Needs
from farshore.nn.forest import Forest, Link, Tree
from farshore.training.job import Job

_MOST_OUTPUTS = 100
_PATIENCE = 50
_SAMPLES_A_FEATURE, _FEATURES_A_TREE = 5, 50
"""A table with fewer samples a feature is wide. Each of its boosted trees sees only about so many features."""
_EXTRA_TREES, _EXTRA_LEAVES, _EXTRA_SAMPLES = 200, 512, 10_000
_LINKS: dict[str, Link] = {"softmax": "log", "sigmoid": "logit", "identity": "identity"}


@register
class Trees(HeadLearner):
    """An ensemble of decision trees on table columns or on frozen features."""

    name = "trees"
    needs = Needs(traits=frozenset({"one-label", "features"}), classes=False)
    when = "Tables whose columns act together or through thresholds. Trees do not extrapolate."
    citation = "Ke et al. (2017), LightGBM; Geurts et al. (2006), Extremely Randomized Trees"
    departures = f"Boosting stops early on the validation samples. It serves at most {_MOST_OUTPUTS} classes or tags."
    most_samples = 500_000

    class Options(HeadLearner.Options):
        kind: Literal["auto", "boosted", "extra"] = "auto"
        """`auto` grows extra trees where there are fewer than five samples a feature, and boosts otherwise."""
        rounds: int = Field(600, ge=1, le=10_000)
        """The most rounds of boosting."""
        leaves: int = Field(31, ge=2, le=1024)
        """The most leaves of a boosted tree."""
        rate: float = Field(0.06, gt=0, le=1)
        """The learning rate of boosting."""

    def rehearse(self, job: Job) -> None:
        if (outputs := len(job.target.names)) > _MOST_OUTPUTS:
            raise UsageError(f"trees serves at most {_MOST_OUTPUTS} classes or tags, not {outputs:,}. Use linear.")
        if not find_spec("lightgbm") and self._boosts(len(job.train), job.backbone.width):
            require("lightgbm", "trees")
        super().rehearse(job)

    def _boosts(self, samples: int, width: int) -> bool:
        return self.options.kind == "boosted" or (self.options.kind == "auto" and samples >= _SAMPLES_A_FEATURE * width)

    def fit_head(self, data: Features) -> Forest:
        boosts = self._boosts(len(data.job.train), data.x.shape[1])
        forest = self._boosted(data) if boosts else _extra(data)
        data.record("solved", kind="boosted" if boosts else "extra", trees=forest.trees)
        return forest

    def _boosted(self, data: Features) -> Forest:
        target, outputs = data.target, len(data.target.names)
        if target.link == "softmax":
            objective = {"objective": "multiclass", "num_class": outputs}
            return Forest.of(self._boost(data, objective, data.y, data.validation[1]), outputs)
        regression = "l1" if target.absolute_error else "l2"
        objective = {"objective": "binary" if target.link == "sigmoid" else regression}
        each = [self._boost(data, objective, data.y[:, n], data.validation[1][:, n], n) for n in range(outputs)]
        nothing = _tree({"leaf_value": 0.0})
        rounds = range(max(map(len, each)))
        return Forest.of([trees[n] if n < len(trees) else nothing for n in rounds for trees in each], outputs)

    def _boost(self, data: Features, objective: dict, y: Tensor, held: Tensor, output: int | None = None) -> list[Tree]:
        lightgbm = require("lightgbm", "trees")

        def weights(labels: Tensor) -> np.ndarray | None:
            if data.loss_weights is None:
                return None
            by_label = data.loss_weights if output is None else torch.tensor([1, data.loss_weights[output]])
            return by_label[labels.long()].numpy()

        wide = len(y) < _SAMPLES_A_FEATURE * data.x.shape[1]
        settings = objective | {
            "learning_rate": self.options.rate,
            "num_leaves": self.options.leaves,
            "max_depth": max(10, self.options.leaves.bit_length() + 1),
            "min_data_in_leaf": int(np.clip(len(y) // 50, 2, 20)),
            "feature_fraction": float(np.clip(_FEATURES_A_TREE / data.x.shape[1], 0.1, 1)) if wide else 1.0,
            "feature_fraction_bynode": 1.0 if wide or data.x.shape[1] <= 30 else 0.5,
            "max_bin": 31 if wide else 255,
            "lambda_l2": 1.0,
            "use_missing": False,
            "seed": data.job.settings.seed % 2**31,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": torch.get_num_threads(),
            "verbosity": -1,
        }
        train = lightgbm.Dataset(data.x.numpy(), y.contiguous().numpy(), weight=weights(y))
        validation = train.create_valid(data.validation[0].numpy(), held.contiguous().numpy(), weight=weights(held))
        stop = lightgbm.early_stopping(_PATIENCE, verbose=False)
        booster = lightgbm.train(settings, train, self.options.rounds, valid_sets=[validation], callbacks=[stop])
        return [_tree(each["tree_structure"]) for each in booster.dump_model()["tree_info"]]


def _tree(root: dict[str, Any]) -> Tree:
    """From LightGBM's nested description."""
    nodes, depths, children = [root], [0], []
    for number, node in enumerate(nodes):  # The list grows as it is read.
        if "left_child" in node:
            children.append((len(nodes), len(nodes) + 1))
            nodes += [node["left_child"], node["right_child"]]
            depths += [depths[number] + 1] * 2
        else:
            children.append((-1, -1))
    feature, threshold, value = (
        np.array([node.get(key, 0) for node in nodes]) for key in ("split_feature", "threshold", "leaf_value")
    )
    left, right = np.array(children).T
    return Tree(feature, threshold.astype(float), left, right, value[:, None].astype(float), max(depths))


def _extra(data: Features) -> Forest:
    """Regression on the target's matrix, which for classes splits as the Gini index does."""
    from sklearn.ensemble import ExtraTreesRegressor

    target, width, thinned = data.target, data.x.shape[1], len(data.x) > _EXTRA_SAMPLES
    features = max(round(width**0.5), min(width // 2, 30) if target.link == "identity" else 1)
    forest = ExtraTreesRegressor(
        _EXTRA_TREES,
        max_features=features,
        max_leaf_nodes=_EXTRA_LEAVES,
        max_depth=24,
        bootstrap=thinned,
        max_samples=_EXTRA_SAMPLES if thinned else None,
        random_state=data.job.settings.seed,
        n_jobs=torch.get_num_threads(),
    )
    balanced = data.loss_weights is not None and target.has_classes
    weights = data.loss_weights[data.y].numpy() if balanced and data.loss_weights is not None else None
    forest.fit(data.x.numpy(), target.as_matrix(data.y).squeeze(1).numpy(), weights)
    trees = [
        Tree(t.feature, t.threshold, t.children_left, t.children_right, t.value[:, :, 0] / _EXTRA_TREES, t.max_depth)
        for t in (each.tree_ for each in forest.estimators_)
    ]
    return Forest.of(trees, len(target.names), _LINKS[target.link])
