"""Boosted trees through LightGBM, and extremely randomized trees through scikit-learn."""

from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from farshore.errors import UsageError
from farshore.learners import boosting
from farshore.learners.base import register
from farshore.learners.head import Features, Folds, HeadLearner
from farshore.methods.base import Needs
from farshore.nn.forest import Forest, Link, Tree
from farshore.training.job import Job

_MOST_OUTPUTS = 100
_EXTRA_TREES, _TESTED_TREES, _EXTRA_LEAVES, _EXTRA_SAMPLES = 160, 40, 512, 10_000
"""A forest that is only tested has fewer trees than one that is kept."""
_SAMPLES_A_LEAF_SAMPLE, _MOST_LEAF_SAMPLES = 400, 5
"""Leaves of single samples would undo the classes' weights, so larger data gets larger leaves."""
_LINKS: dict[str, Link] = {"softmax": "log", "sigmoid": "logit", "identity": "identity"}


@register
class Trees(HeadLearner):
    """An ensemble of decision trees on table columns or on frozen features."""

    name = "trees"
    needs = Needs(traits=frozenset({"one-label", "features"}), classes=False)
    when = "Tables whose columns act together or through thresholds. Trees do not extrapolate."
    citation = "Ke et al. (2017), LightGBM; Geurts et al. (2006), Extremely Randomized Trees"
    departures = f"Cross-validation tunes the boosting. It serves at most {_MOST_OUTPUTS} classes or tags."
    most_samples = 500_000

    class Options(HeadLearner.Options):
        kind: Literal["auto", "boosted", "extra"] = "auto"
        """`auto` grows extra trees where there are fewer than five samples a feature, and boosts otherwise."""
        rounds: int = Field(600, ge=1, le=10_000)
        """The most rounds of boosting."""
        leaves: int | None = Field(None, ge=2, le=1024)
        """The most leaves of a boosted tree; by default 6, 20 or 31, as cross-validation finds."""
        rate: float | None = Field(None, gt=0, le=1)
        """The learning rate of boosting; by default 0.1, or 0.06 for the largest trees."""

    def validate(self, job: Job) -> None:
        if (outputs := len(job.target.names)) > _MOST_OUTPUTS:
            raise UsageError(f"trees serves at most {_MOST_OUTPUTS} classes or tags, not {outputs:,}. Use linear.")
        kind = self.options.kind
        self._boosts = kind == "boosted" or (
            kind == "auto" and len(job.train) >= boosting.SAMPLES_A_FEATURE * job.backbone.width
        )
        if self._boosts:
            boosting.lightgbm()
        super().validate(job)

    def cross_validate(self, job: Job, folds: Folds) -> list[Tensor]:
        if not self._boosts:
            return super().cross_validate(job, folds)
        self._variant, outputs = boosting.cross_validate(folds, self.options)
        return outputs

    def fit_head(self, data: Features) -> Forest:
        forest = boosting.fit(data, self._variant) if self._boosts else _extra(data)
        data.record("solved", kind="boosted" if self._boosts else "extra", trees=forest.trees)
        return forest


def _extra(data: Features) -> Forest:
    """Regression on the target's matrix, which for classes splits as the Gini index does."""
    from sklearn.ensemble import ExtraTreesRegressor

    target, width, thinned = data.target, data.x.shape[1], len(data.x) > _EXTRA_SAMPLES
    features = max(round(width**0.5), min(width // 2, 30) if target.link == "identity" else 1)
    leaf = int(np.clip(len(data.x) // _SAMPLES_A_LEAF_SAMPLE, 1, _MOST_LEAF_SAMPLES))
    forest = ExtraTreesRegressor(
        count := _EXTRA_TREES if data.final else _TESTED_TREES,
        min_samples_leaf=1 if target.link == "identity" else leaf,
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
        Tree(t.feature, t.threshold, t.children_left, t.children_right, t.value[:, :, 0] / count, t.max_depth)
        for t in (each.tree_ for each in forest.estimators_)
    ]
    return Forest.of(trees, len(target.names), _LINKS[target.link])
