"""Test-time adaptation to one domain, on a copy: AdaBN (Li et al., 2016) and TENT (Wang et al., 2021)."""

import copy
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from farshore.console import log, progress
from farshore.data.index import Index
from farshore.data.keys import with_keys
from farshore.errors import UsageError
from farshore.features.reader import move
from farshore.nn.batch_statistics import new_statistics
from farshore.nn.domain_norm import DomainNorm
from farshore.nn.tensors import Samples
from farshore.predictors import Predictor
from farshore.predictors.network import NetworkPredictor

_WITH_STATISTICS = (nn.modules.batchnorm._BatchNorm, DomainNorm)
_NORMS = (*_WITH_STATISTICS, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm)
_LARGEST_BATCH = 64


def _statistics(net: nn.Module) -> list[nn.Module]:
    return [each for each in net.modules() if isinstance(each, _WITH_STATISTICS) and each.running_mean is not None]


def _scales_and_shifts(net: nn.Module) -> list[nn.Parameter]:
    """transformers has norms of its own, which only their names give away."""
    layers = [
        each
        for each in net.modules()
        if isinstance(each, _NORMS) or type(each).__name__.endswith(("LayerNorm", "RMSNorm"))
    ]
    return [value for each in layers for name, value in each.named_parameters() if name in ("weight", "bias")]


def has_layers(member: Predictor, method: str) -> bool:
    layers = _statistics if method == "adabn" else _scales_and_shifts
    return isinstance(member, NetworkPredictor) and bool(layers(member.net))


def check_layers(model: Predictor, method: str) -> None:
    """A single model without such layers is refused. What an ensemble holds was not users' choice, so it warns."""
    if method == "tent" and not model.target.has_classes:
        raise UsageError(f"--adapt tent needs classes, and the target type is {model.target.name}. Use --adapt auto.")
    if any(has_layers(member, method) for _, member in model.members):
        return
    what = "re-estimates BatchNorm statistics" if method == "adabn" else "tunes normalization layers"
    lacks = "no BatchNorm" if method == "adabn" else "none"
    advice = "Use --adapt tent or auto." if has_layers(model.lead, "tent") else "Use --adapt auto."
    message = f"--adapt {method} {what}, and {model.settings.backbone} has {lacks}. {advice}"
    if model.settings.effort is None:
        raise UsageError(message)
    log.warning("%s", message)


def adapt_layers(model: Predictor, index: Index, method: str) -> Predictor:
    """A copy after one pass over the samples, if it has such layers. The copy runs whole, without the feature cache."""
    if not (isinstance(model, NetworkPredictor) and has_layers(model, method)):
        return model
    net = copy.deepcopy(model.net)
    net.backbone.set_tune("all")
    adapted = NetworkPredictor(model.modality, net, model.device)
    adapted.calibration = model.calibration
    net.requires_grad_(False)
    optimizer = _optimizer(adapted) if method == "tent" else None
    # Under TENT the statistics of early batches go out of date.
    with new_statistics(_statistics(net), 0.1 if optimizer else 0), torch.set_grad_enabled(optimizer is not None):
        for x in _batches(adapted, index, f"Adapting ({method})"):
            logits = net(x)
            if optimizer:
                entropy(logits / model.calibration["temperature"]).backward()
                optimizer.step()
                optimizer.zero_grad()
    return adapted


def entropy(logits: Tensor) -> Tensor:
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1).mean()


def _optimizer(model: NetworkPredictor) -> torch.optim.Optimizer:
    """The paper's settings for ImageNet models, and for small ones."""
    parameters = [each.requires_grad_() for each in _scales_and_shifts(model.net)]
    if model.modality.pretrained():
        return torch.optim.SGD(parameters, 2.5e-4, momentum=0.9)
    return torch.optim.Adam(parameters, 1e-3)


def _batches(model: NetworkPredictor, index: Index, title: str) -> Iterator[Tensor]:
    """Of nearly one size, and in the order of the content's hashes: a shuffle that no name or label affects."""
    order = np.argsort(with_keys(index).meta["key"].to_numpy(), kind="stable")
    size = min(max(model.modality.eval_batch_size, 4), _LARGEST_BATCH)
    with progress(title, len(index)) as advance:
        for rows in np.array_split(order, math.ceil(len(order) / size)):
            samples = move(model.modality.decode(index.take(rows)), model.device)
            yield _crops(model, samples) if model.target.dense else model.modality.inputs(samples)
            advance(len(rows))


def _crops(model: NetworkPredictor, images: Samples) -> Tensor:
    """One of the tiles that prediction makes of each image, all cut to one size: padding would count as pixels."""
    tiles: list[Tensor] = []

    def keep(tile: Tensor) -> Tensor:
        tiles.append(tile)
        return tile[:, :1]

    chosen = []
    for number, image in enumerate(images):
        tiles.clear()
        model.modality.logits(keep, [image])
        chosen.append(tiles[number * len(tiles) // len(images)])
    height, width = (min(tile.shape[axis] for tile in chosen) for axis in (2, 3))
    return torch.cat([tile[:, :, :height, :width] for tile in chosen])
