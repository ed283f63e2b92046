"""Boosted trees through LightGBM, and extremely randomized trees through scikit-learn."""

import sys
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from farshore.errors import UsageError, require
from farshore.learners.base import register
from farshore.learners.head import Features, Fold, Folds, HeadLearner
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
    departures = f"Cross-validation chooses the rounds of boosting. It serves at most {_MOST_OUTPUTS} classes or tags."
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

    def validate(self, job: Job) -> None:
        if (outputs := len(job.target.names)) > _MOST_OUTPUTS:
            raise UsageError(f"trees serves at most {_MOST_OUTPUTS} classes or tags, not {outputs:,}. Use linear.")
        tall = len(job.train) >= _SAMPLES_A_FEATURE * job.backbone.width
        self._boosts = self.options.kind == "boosted" or (self.options.kind == "auto" and tall)
        if self._boosts:
            _lightgbm()
        super().validate(job)

    def cross_validate(self, job: Job, folds: Folds) -> list[Tensor]:
        """Each booster gets the number of rounds with the least loss over all folds."""
        if not self._boosts:
            return super().cross_validate(job, folds)
        fits = [
            (fold.x.numpy(), [self._boost(fold.train, output, self.options.rounds, fold) for output in _boosters(job)])
            for fold in folds()
        ]
        losses = np.sum([[len(x) * curve for _, curve in boosters] for x, boosters in fits], 0)
        self._rounds = (losses.argmin(1) + 1).tolist()
        outputs = []
        for x, boosters in fits:
            columns = [
                booster.predict(x, num_iteration=rounds, raw_score=True, num_threads=_threads())
                for (booster, _), rounds in zip(boosters, self._rounds, strict=True)
            ]
            outputs.append(torch.from_numpy(np.column_stack(columns)).float())
        return outputs

    def fit_head(self, data: Features) -> Forest:
        forest = self._boosted(data) if self._boosts else _extra(data)
        data.record("solved", kind="boosted" if self._boosts else "extra", trees=forest.trees)
        return forest

    def _boosted(self, data: Features) -> Forest:
        boosters = (self._boost(data, *each)[0] for each in zip(_boosters(data.job), self._rounds, strict=True))
        each = [[_tree(tree["tree_structure"]) for tree in booster.dump_model()["tree_info"]] for booster in boosters]
        nothing, rounds = _tree({"leaf_value": 0.0}), range(max(map(len, each)))
        in_turns = [trees[n] if n < len(trees) else nothing for n in rounds for trees in each]
        return Forest.of(in_turns, len(data.target.names))

    def _boost(
        self, data: Features, output: int | None, rounds: int, fold: Fold | None = None
    ) -> tuple[Any, np.ndarray]:
        """A booster, and its loss on the `fold` after each round. It stops early once that no longer falls."""
        lightgbm, target = _lightgbm(), data.target

        def dataset(x: Tensor, y: Tensor, reference: Any = None) -> Any:
            y, weights = y if output is None else y[:, output].contiguous(), data.loss_weights
            if weights is not None:
                weights = (weights if output is None else torch.tensor([1, weights[output]]))[y.long()].numpy()
            return lightgbm.Dataset(x.numpy(), y.numpy(), reference, weights)

        samples, width = data.x.shape
        wide = samples < _SAMPLES_A_FEATURE * width
        objectives = {"softmax": "multiclass", "sigmoid": "binary", "identity": "l1" if target.absolute_error else "l2"}
        settings = {
            "objective": objectives[target.link],
            "num_class": len(target.names) if output is None else 1,
            "learning_rate": self.options.rate,
            "num_leaves": self.options.leaves,
            "max_depth": max(10, self.options.leaves.bit_length() + 1),
            "min_data_in_leaf": int(np.clip(samples // 50, 2, 20)),
            "feature_fraction": float(np.clip(_FEATURES_A_TREE / width, 0.1, 1)) if wide else 1.0,
            "feature_fraction_bynode": 1.0 if wide or width <= 30 else 0.5,
            "max_bin": 31 if wide else 255,
            "lambda_l2": 1.0,
            "use_missing": False,
            "seed": data.job.settings.seed % 2**31,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": _threads(),
            "verbosity": -1,
        }
        train = dataset(data.x, data.y)
        if fold is None:
            return lightgbm.train(settings, train, rounds), np.empty(0)
        log: dict[str, dict[str, list[float]]] = {}
        callbacks = [lightgbm.record_evaluation(log), lightgbm.early_stopping(_PATIENCE, verbose=False)]
        held = [dataset(fold.x, fold.y, train)]
        booster = lightgbm.train(
            settings, train, rounds, held, ["held"], keep_training_booster=True, callbacks=callbacks
        )
        (losses,) = log["held"].values()
        return booster.free_dataset(), np.pad(losses, (0, rounds - len(losses)), "edge")


def _boosters(job: Job) -> list[int | None]:
    """One for all classes, or one for each tag or number."""
    return [None] if job.target.link == "softmax" else list(range(len(job.target.names)))


def _lightgbm() -> Any:
    try:
        return require("lightgbm", "trees")
    except OSError as error:
        raise UsageError(f"LightGBM cannot load OpenMP ({error}). On macOS, run: brew install libomp") from None


def _threads() -> int:
    """On macOS, LightGBM and PyTorch each bring a copy of OpenMP, and threads of the second crash the process."""
    return 1 if sys.platform == "darwin" else torch.get_num_threads()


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
