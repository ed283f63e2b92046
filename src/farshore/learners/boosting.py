"""Gradient boosting through LightGBM, with its settings and its rounds chosen on the folds."""

import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from farshore.console import check_deadline
from farshore.errors import UsageError, require
from farshore.learners.head import Features, Fold, Folds
from farshore.nn.forest import Forest, Tree

SAMPLES_A_FEATURE, _FEATURES_A_TREE = 5, 50
"""A table with fewer samples a feature is wide. Each of its trees sees only about so many features."""
_PATIENCE, _RACED_FOLDS, _MANY_SAMPLES = 40, 2, 10_000
_LEAST_GAIN = 5e-4
"""Boosting stops when so many rounds have lowered the loss by less. On separable classes it would fall for ever."""
_CLEAR_GAIN = 0.01
"""The second variant is taken if its loss is so much lower."""
_HUBER, _SKEWED = 0.3, 0.5
"""Errors past so many standard deviations count by their size. Labels of a greater skewness are fitted as roots."""


@dataclass(frozen=True)
class Variant:
    objective: str
    leaves: int
    rate: float
    bagged: bool = True
    """Whether each tree sees 70% of the samples, and each split half of the features."""
    floor: float | None = None
    """With one, the trees fit the root of a number's distance from it, which keeps medians and tames a long tail."""
    rounds: tuple[int, ...] = ()
    """For each of its boosters: one for all classes, or one for each tag or number."""

    def outputs(self, raw: Tensor) -> Tensor:
        return raw if self.floor is None else raw.clamp(min=0).square() + self.floor


@dataclass
class _FoldFit:
    x: np.ndarray
    y: Tensor
    boosters: list[Any]
    losses: np.ndarray
    """(boosters, rounds)."""


def lightgbm() -> Any:
    try:
        return require("lightgbm", "trees")
    except OSError as error:
        raise UsageError(f"LightGBM cannot load OpenMP ({error}). On macOS, run: brew install libomp") from None


def _threads() -> int:
    """On macOS, LightGBM and PyTorch each bring a copy of OpenMP, and threads of the second crash the process."""
    return 1 if sys.platform == "darwin" else torch.get_num_threads()


def _variants(data: Features, options: Any) -> list[Variant]:
    """The one that travels better comes first. Users' own `leaves` and `rate` hold for all."""
    target, y = data.target, data.y
    if target.absolute_error:
        skewed = y.shape[1] == 1 and ((y - y.mean()) ** 3).mean() > _SKEWED * y.std() ** 3
        found = [Variant("huber", 20, 0.1, floor=float(y.min()) if skewed else None), Variant("l1", 31, 0.06, False)]
    else:
        objective = {"softmax": "multiclass", "sigmoid": "binary", "identity": "l2"}[target.link]
        found = [Variant(objective, 6, 0.1), Variant(objective, 31, 0.06)]
        found = found[:1] if len(y) < SAMPLES_A_FEATURE * data.x.shape[1] else found
    given = {name: value for name in ("leaves", "rate") if (value := getattr(options, name))}
    given |= {"leaves": 31} if len(y) > _MANY_SAMPLES and "leaves" not in given else {}
    return list({(each.objective, each.leaves): each for each in (replace(one, **given) for one in found)}.values())


def cross_validate(folds: Folds, options: Any) -> tuple[Variant, list[Tensor]]:
    """The variants race over the first folds. The winner gets the rounds with the least loss over all folds."""
    fits: dict[Variant, list[_FoldFit]] = {}
    for number, fold in enumerate(folds()):
        target = fold.train.target
        if number == _RACED_FOLDS:
            winner = _winner(fits, fold.train)
            fits = {winner: fits[winner]}
        for variant in list(fits) or _variants(fold.train, options):
            outputs = [None] if target.link == "softmax" else range(len(target.names))
            boosters, losses = zip(
                *(_boost(fold.train, variant, n, options.rounds, fold) for n in outputs), strict=True
            )
            fits.setdefault(variant, []).append(_FoldFit(fold.x.numpy(), fold.y, list(boosters), np.array(losses)))
    winner = _winner(fits, fold.train)
    return _with_rounds(winner, fits[winner])


def _with_rounds(variant: Variant, fits: list[_FoldFit]) -> tuple[Variant, list[Tensor]]:
    rounds = np.sum([len(fit.x) * fit.losses for fit in fits], 0).argmin(1) + 1
    outputs = []
    for fit in fits:
        columns = [
            booster.predict(fit.x, num_iteration=int(count), raw_score=True, num_threads=_threads())
            for booster, count in zip(fit.boosters, rounds, strict=True)
        ]
        outputs.append(variant.outputs(torch.from_numpy(np.column_stack(columns)).float()))
    return replace(variant, rounds=tuple(rounds.tolist())), outputs


def _winner(fits: dict[Variant, list[_FoldFit]], data: Features) -> Variant:
    def loss(variant: Variant) -> float:
        outputs, y = torch.cat(_with_rounds(variant, fits[variant])[1]), torch.cat([fit.y for fit in fits[variant]])
        return float(data.target.loss(outputs, y, data.loss_weights))

    first, *others = fits
    return next((each for each in others if loss(each) < (1 - _CLEAR_GAIN) * loss(first)), first)


def fit(data: Features, variant: Variant) -> Forest:
    outputs = [None] if data.target.link == "softmax" else range(len(variant.rounds))
    boosters = (_boost(data, variant, *each)[0] for each in zip(outputs, variant.rounds, strict=True))
    each = [[as_tree(tree["tree_structure"]) for tree in booster.dump_model()["tree_info"]] for booster in boosters]
    nothing, rounds = as_tree({"leaf_value": 0.0}), range(max(map(len, each)))
    in_turns = [trees[n] if n < len(trees) else nothing for n in rounds for trees in each]
    return Forest.of(
        in_turns, len(data.target.names), "identity" if variant.floor is None else "square", variant.floor or 0.0
    )


def _boost(
    data: Features, variant: Variant, output: int | None, rounds: int, fold: Fold | None = None
) -> tuple[Any, np.ndarray]:
    """A booster, and its loss on the `fold` after each round. It stops early once that no longer falls."""
    library, (samples, width) = lightgbm(), data.x.shape

    def dataset(x: Tensor, y: Tensor, reference: Any = None) -> Any:
        y, weights = y if output is None else y[:, output].contiguous(), None
        if (by_label := data.loss_weights) is not None:
            weights = (by_label if output is None else torch.tensor([1, by_label[output]]))[y.long()].numpy()
        y = y if variant.floor is None else (y - variant.floor).clamp(min=0).sqrt()
        return library.Dataset(x.numpy(), y.numpy(), reference, weights)

    train, wide = dataset(data.x, data.y), samples < SAMPLES_A_FEATURE * width
    settings = {
        "objective": variant.objective,
        "num_class": len(data.target.names) if output is None else 1,
        "learning_rate": variant.rate,
        "num_leaves": variant.leaves,
        "max_depth": max(10, variant.leaves.bit_length() + 1),
        "min_data_in_leaf": int(np.clip(samples // 50, 2, 20)),
        "bagging_fraction": 0.7 if variant.bagged and samples >= 50 else 1.0,
        "bagging_freq": 1,
        "feature_fraction": float(np.clip(_FEATURES_A_TREE / width, 0.1, 1)) if wide else 1.0,
        "feature_fraction_bynode": 0.5 if not wide and (width > 30 or (variant.bagged and width > 4)) else 1.0,
        "max_bin": 31 if wide else 255 if samples > _MANY_SAMPLES or not variant.bagged else 127,
        "lambda_l2": 1.0,
        "use_missing": False,
        "seed": data.job.settings.seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": _threads(),
        "verbosity": -1,
    }
    if variant.objective == "huber":
        settings |= {"alpha": _HUBER * float(train.label.std()) + 1e-6, "metric": "l1"}
    callbacks = [lambda _: check_deadline()]
    if fold is None:
        return library.train(settings, train, rounds, callbacks=callbacks), np.empty(0)
    log: dict[str, dict[str, list[float]]] = {}
    callbacks += [
        library.record_evaluation(log),
        library.early_stopping(_PATIENCE, verbose=False, min_delta=_LEAST_GAIN),
    ]
    held = [dataset(fold.x, fold.y, train)]
    booster = library.train(settings, train, rounds, held, ["held"], keep_training_booster=True, callbacks=callbacks)
    (losses,) = log["held"].values()
    return booster.free_dataset(), np.pad(losses, (0, rounds - len(losses)), "edge")


def as_tree(root: dict[str, Any]) -> Tree:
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
