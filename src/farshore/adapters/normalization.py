"""Adapters that change a network's normalization layers, by one pass over a site's inputs."""

import copy
import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from farshore.adapters.base import Adapter, Declined, Site
from farshore.console import log, progress
from farshore.data.index import Index
from farshore.errors import UsageError
from farshore.features.reader import move
from farshore.nn.batch_statistics import new_statistics
from farshore.nn.domain_norm import DomainNorm
from farshore.nn.tensors import Samples
from farshore.predictors import Predictor
from farshore.predictors.network import NetworkPredictor

WITH_STATISTICS = (nn.modules.batchnorm._BatchNorm, DomainNorm)
_LARGEST_BATCH, _FEW_SAMPLES = 64, 32


class NormalizationAdapter(Adapter):
    """Acts on the members that have its layers. It weighs no evidence, and reads no label."""

    lacking: ClassVar[str]
    """What it says of a backbone, `{}`, that has none of them."""
    momentum: ClassVar[float] = 0.0
    """Of the new statistics; 0 is their plain mean."""

    def layers(self, net: nn.Module) -> list[nn.Module]:
        return _with_statistics(net)

    def step(self, model: NetworkPredictor) -> Callable[[Tensor], Any]:
        """What to do with each batch."""
        return model.net

    def _suits(self, member: Predictor) -> bool:
        return isinstance(member, NetworkPredictor) and bool(self.layers(member.net))

    def check(self, model: Predictor) -> None:
        """What an ensemble holds was not users' choice, so only a single model is refused."""
        if model.settings.effort is None and not any(self._suits(member) for _, member in model.members):
            raise UsageError(f"--adapt {self.name} {self.lacking.format(model.settings.backbone)}")

    def fit(self, model: Predictor, site: Site) -> Predictor:
        if site.labels is not None:
            raise UsageError(f"--adapt {self.name} reads no labels. Leave out --labels or --adapt.")
        if not any(self._suits(member) for _, member in model.members):
            raise Declined(f"{self.name} {self.lacking.format(model.settings.backbone)}")
        if len(site.inputs) < _FEW_SAMPLES:
            log.warning("%d samples are few to adapt to: %s may do harm.", len(site.inputs), self.name)
        return model.with_members(
            [self._fit(each, site.inputs) if self._suits(each) else each for _, each in model.members]
        )

    def _fit(self, member: Any, inputs: Index) -> Predictor:
        """The copy runs whole, without the feature cache."""
        net = copy.deepcopy(member.net)
        net.backbone.set_tune("all")
        adapted = NetworkPredictor(member.modality, net, member.device)
        adapted.calibration = member.calibration
        net.requires_grad_(False)
        step = self.step(adapted)
        with new_statistics(_with_statistics(net), self.momentum), torch.no_grad():
            for x in _batches(adapted, inputs, f"Adapting ({self.name})"):
                step(x)
        return adapted


def _with_statistics(net: nn.Module) -> list[nn.Module]:
    return [each for each in net.modules() if isinstance(each, WITH_STATISTICS) and each.running_mean is not None]


def _batches(model: NetworkPredictor, index: Index, title: str) -> Iterator[Tensor]:
    """Of nearly one size."""
    size = min(max(model.modality.eval_batch_size, 4), _LARGEST_BATCH)
    with progress(title, len(index)) as advance:
        for rows in np.array_split(np.arange(len(index)), math.ceil(len(index) / size)):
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
