"""A network with its preprocessing. Linear models and trees are heads of one."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from farshore.data.index import Index
from farshore.errors import UsageError
from farshore.features.cache import weights_digest
from farshore.features.reader import Reader, to_device
from farshore.modalities.base import Modality
from farshore.models.network import Network
from farshore.nn.tensors import Samples
from farshore.predictors.base import Outputs, Predictor, register
from farshore.storage.folder import RunFolder


class _Whole(nn.Module):
    def __init__(self, net: Network) -> None:
        super().__init__()
        self.net = net

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        outputs, features = _with_features(self.net, lambda: self.net(self.net.backbone.prefix(x)))
        return nn.functional.interpolate(
            outputs, x.shape[2:], mode="bilinear"
        ) if outputs.ndim == 4 else outputs, features


def _with_features(net: Network, forward: Callable[[], Any]) -> tuple[Any, Tensor]:
    """Features are averaged over the positions of a map, and over passes: tiles, or a network's branches."""
    passes: list[Tensor] = []

    def keep(_: nn.Module, __: Any, features: Tensor) -> None:
        passes.append(features.flatten(2).mean(2) if features.ndim > 2 else features)

    with net.standardize.register_forward_hook(keep):
        outputs = forward()
    return outputs, (passes[0] if len(passes) == 1 else torch.stack(passes).mean(0)).float()


@register
class NetworkPredictor(Predictor):
    name = "network"

    def __init__(self, modality: Modality, net: Network, device: torch.device) -> None:
        super().__init__(modality, device)
        self.net = net
        to_device(net, device).eval()
        self.reader = Reader(modality, net.backbone, device)
        self.uses_cache = self.reader.frozen and modality.pretrained()

    def batches(self, index: Index) -> Iterator[Outputs]:
        for rows, samples in self.reader.stream(index):
            if not self.target.dense:
                yield Outputs(rows, *self._forward(samples))
                continue
            masks, features = zip(*(self._forward([image]) for image in samples), strict=True)
            yield Outputs(rows, [each[0] for each in masks], torch.cat(features))

    @torch.no_grad()
    def _forward(self, samples: Samples) -> tuple[Samples, Tensor]:
        outputs, features = _with_features(self.net, lambda: self.reader.logits(self.net, samples))
        return outputs, features.cpu()

    def save(self, folder: RunFolder, shared: Path | None) -> dict[str, Any]:
        self.modality.save(folder.preprocess)
        frozen = shared and shared / "backbones" / f"{weights_digest(self.net.backbone.frozen())}.safetensors"
        folder.write_model(self.net, self.classes, frozen)
        return {}

    @classmethod
    def load(cls, folder: RunFolder, description: dict[str, Any], modality: Modality, device: torch.device) -> Self:
        net = Network.restore(modality.restore(folder.preprocess), folder.read_network())
        try:
            net.load_state_dict(folder.read_weights())
        except RuntimeError as error:
            raise UsageError(f"The weights in {folder.path} do not fit its network: {error}") from None
        return cls(modality, net, device)

    def exportable(self) -> nn.Module:
        return _Whole(self.net)
