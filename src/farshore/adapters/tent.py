"""TENT (Wang et al., 2021)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from farshore.adapters.base import register
from farshore.adapters.normalization import WITH_STATISTICS, NormalizationAdapter
from farshore.errors import UsageError
from farshore.predictors import Predictor
from farshore.predictors.network import NetworkPredictor

_NORMS = (*WITH_STATISTICS, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm)


@register
class Tent(NormalizationAdapter):
    """Tunes the scales and shifts of normalization layers, by one step on each batch's entropy."""

    name = "tent"
    lacking = "tunes normalization layers, and {} has none. Use --adapt auto."
    momentum = 0.1  # The statistics of early batches go out of date.

    def check(self, model: Predictor) -> None:
        if not model.target.has_classes:
            raise UsageError(
                f"--adapt tent needs classes, and the target type is {model.target.name}. Use --adapt auto."
            )
        super().check(model)

    def layers(self, net: nn.Module) -> list[nn.Module]:
        """transformers has norms of its own, which only their names give away."""
        return [
            each
            for each in net.modules()
            if (isinstance(each, _NORMS) or type(each).__name__.endswith(("LayerNorm", "RMSNorm"))) and _tuned(each)
        ]

    def step(self, model: NetworkPredictor) -> Callable[[Tensor], None]:
        """With the paper's settings for ImageNet models, and for small ones."""
        parameters = [each.requires_grad_() for layer in self.layers(model.net) for each in _tuned(layer)]
        optimizer: torch.optim.Optimizer = torch.optim.Adam(parameters, 1e-3)
        if model.modality.pretrained():
            optimizer = torch.optim.SGD(parameters, 2.5e-4, momentum=0.9)

        @torch.enable_grad()
        def descend(x: Tensor) -> None:
            entropy(model.net(x) / model.calibration["temperature"]).backward()
            optimizer.step()
            optimizer.zero_grad()

        return descend


def _tuned(layer: nn.Module) -> list[nn.Parameter]:
    return [value for name, value in layer.named_parameters() if name in ("weight", "bias")]


def entropy(logits: Tensor) -> Tensor:
    return -(logits.softmax(1) * logits.log_softmax(1)).sum(1).mean()
