"""Why a model may have lost at a site, in plain words and each with the figures for a picture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from farshore.data.index import Index
from farshore.errors import listing
from farshore.inference.estimation import answer_shift
from farshore.sites.column_changes import HARMLESS, Change, TableChanges
from farshore.sites.observations import ModelOutputs
from farshore.sites.scale import Scale
from farshore.sites.signals import Signals
from farshore.targets import Target

_NAMED_COLUMNS, _SHOWN_CLASSES, _SHOWN_SAMPLES = 3, 6, 6
_OUTLYING_RANK, _OUTLYING_SHARE = 0.99, 0.2
_UNFAMILIAR, _ANSWER_SHIFT, _RISE = 0.7, 0.15, 0.05


@dataclass(frozen=True)
class Shares:
    """Some shares in the data that the model knows, and at the site."""

    axis: str
    names: Sequence[str]
    usual: Sequence[float]
    found: Sequence[float]


@dataclass(frozen=True)
class Values:
    """Values that stand for a quantity in the data that the model knows, and at the site."""

    axis: str
    usual: np.ndarray
    found: np.ndarray


@dataclass(frozen=True)
class Cause:
    text: str
    picture: Shares | Values | Index | None = None
    """Or the samples that show it best."""
    at_stake: float = 0.0
    """For a fault of the inputs, which rules out `no-warning`: how much it may have added to the error."""
    sure: bool = False
    """Whether it has added that much, unless the inputs are mended."""


def column_causes(table: TableChanges) -> Iterator[Cause]:
    """Changes that the answers depend on: one by one, or together where the columns stand in for each other."""
    changes = [each for each in table.changes if not each.is_ordinary]
    mattering = [each for each in changes if each.matters]
    for change in mattering[:_NAMED_COLUMNS]:
        text, picture = describe_change(change)
        yield Cause(f"{text} The answers depend on it.", picture, change.growth, change.is_fault)
    if others := mattering[_NAMED_COLUMNS:] if mattering or table.growth < HARMLESS else changes:
        example, picture = describe_change(others[0])
        names = listing((f"'{each.name}'" for each in others), 5)
        text = f"{'More columns' if mattering else 'Columns'} have changed, and together they change the answers"
        yield Cause(f"{text}: {names}. {example}", picture, table.growth, all(each.is_fault for each in changes))


def describe_change(change: Change) -> tuple[str, Shares | Values]:
    name, usual, found = f"The column '{change.name}'", change.usual, change.found
    if change.kind == "empty":
        text = f"{name} is empty in {found['empty']:.0%} of the rows, against {usual['empty']:.0%} in training."
        return text, Shares(f"rows in which '{change.name}' is empty, %", [""], [usual["empty"]], [found["empty"]])
    if change.kind == "new categories":
        old, new = change.figures
        text = f"{name} holds unknown categories in {new:.0%} of the rows, against {old:.0%} in training."
        return text, Shares(f"rows with an unknown '{change.name}', %", [""], [old], [new])
    if change.kind == "unrelated":
        old, new = change.figures
        text = (
            f"{name} does not go with '{change.partner}' as it did in training, as if it were shuffled or held noise."
        )
        axis = f"correlation with '{change.partner}', %"
        return text, Shares(axis, [change.name], [abs(old)], [max(new * np.sign(old), 0)])
    values = Values(change.name, np.array(usual["quantiles"]), change.values[~np.isnan(change.values)])
    then, now = ("{:.4g} to {:.4g}".format(*np.quantile(each, (0.1, 0.9))) for each in (values.usual, values.found))
    what = {"units": "seems to be in other units", "offset": "has shifted", "spread": "has another spread"}[change.kind]
    return f"{name} {what}: most values are {now} here, and were {then} in training.", values


def all_alike(variety: float, ranks: Tensor, site: ModelOutputs, index: Index, rows_repeat: bool) -> Iterator[Cause]:
    """`variety` is the share of the usual spread that the features have. Some classes alone have less of it too."""
    digests = (site.features[0] * torch.linspace(1, 2, site.features[0].shape[1])).sum(1)
    same = digests == digests.mode().values
    if variety < (0.55 if ranks.mean() > 0.75 else 0.25):
        text = "The samples all look much alike to the model, as blank inputs or noise would."
        yield Cause(text, index.take(slice(_SHOWN_SAMPLES)), 1.0, sure=variety < 0.02)
    elif not rows_repeat and (share := float(same.double().mean())) > _OUTLYING_SHARE:
        text = f"{share:.0%} of the samples are one and the same to the model, as blank inputs would be."
        yield Cause(text, index.take(same.nonzero()[:_SHOWN_SAMPLES, 0].numpy()), share)


def unfamiliar_samples(ranks: Tensor, known: int, index: Index) -> Iterator[Cause]:
    """`ranks` are the samples' `unfamiliar`, among so many `known` samples."""
    outlying = float((ranks >= _OUTLYING_RANK).double().mean()) - 1 / (known + 1)
    at_home = 2 * float((ranks < 0.5).double().mean())
    farthest = index.take(ranks.topk(min(_SHOWN_SAMPLES, len(ranks))).indices.numpy())
    if min(outlying, at_home) > max(_OUTLYING_SHARE, 2 / min(known, len(ranks))):
        text = (
            f"About {outlying:.0%} of the samples are unfamiliar and fit no class that the model knows, while the "
            "others look as usual. They may be of an unknown class, or damaged."
        )
        yield Cause(text, farthest, outlying)
    elif ranks.mean() > _UNFAMILIAR:
        text = (
            f"The samples are unfamiliar: a typical one is more unusual than {ranks.median():.0%} of the training data."
        )
        yield Cause(text, farthest)


def changed_answers(target: Target, usual: ModelOutputs, site: ModelOutputs, scale: Scale) -> Iterator[Cause]:
    """The plainest first."""
    old, new = target.mix(usual.answers), target.mix(site.answers)
    most = (new - old).abs().argsort(descending=True)[:_SHOWN_CLASSES].tolist()
    first, move = most[0], float((new - old).abs().max()) / scale.error_unit
    if target.has_classes:
        move = answer_shift(old * len(usual), new * len(site))
    if move > _ANSWER_SHIFT and scale.metric.is_share:
        names = [target.names[place] for place in most]
        text = (
            f"The model answers '{names[0]}' {new[first]:.0%} of the time, against {old[first]:.0%} in training. "
            "Unless the site really differs so, many of its answers are wrong."
        )
        yield Cause(text, Shares("answers, %", names, old[most].tolist(), new[most].tolist()))
    elif move > 2 * _ANSWER_SHIFT:
        text = f"The model's answers average {new[first]:.4g}, against {old[first]:.4g} in training."
        yield Cause(text, Values("the model's answer", usual.answers[:, first].numpy(), site.answers[:, first].numpy()))
    then, now = float(usual.confidence.mean()), float(site.confidence.mean())
    if then - now > _RISE:
        text = f"The model is less sure of its answers: {now:.0%} on average, against {then:.0%} in training."
        yield Cause(
            text, Values("the model's confidence, %", 100 * usual.confidence.numpy(), 100 * site.confidence.numpy())
        )


def second_opinions(signals: Signals, levels: Signals, scale: Scale) -> Iterator[Cause]:
    """What the signals that weigh most come to. `levels` are those of the training data."""
    name = max(("contradiction", "adapted_disagreement"), key=lambda each: signals.get(each, 0))
    usual, rise = levels.get(name, 0) / scale.error_unit, signals.get(name, 0)
    of_error = "% of the constant answer's error"
    if rise > _RISE:
        text = "A second model, adjusted to this site, disagrees with the answers more than it did in training."
        axis = "answers that it contradicts, %" if scale.metric.is_share else f"their difference, {of_error}"
        yield Cause(text, Shares(axis, [""], [usual], [usual + rise]))
    if (unmended := signals["unmended_error"]) > _RISE:
        text = "On the labels that it learned from at a site like this, the updated model erred more than in training."
        axis = "wrong answers, %" if scale.metric.is_share else f"error, {of_error}"
        yield Cause(text, Shares(axis, [""], [scale.error], [scale.error + unmended]))
