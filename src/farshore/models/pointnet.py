"""PointNet (Qi et al., 2017), and a small relative for CPUs. Both take (N, P, 3) with z up."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from farshore.models.backbone import Backbone, Block, Readout

_ORTHOGONALITY_WEIGHT = 1e-3


class _BatchNorm(nn.BatchNorm1d):
    """Uses its running statistics for a batch of one value, which has none of its own."""

    def forward(self, input: Tensor) -> Tensor:
        if self.training and input.numel() == input.shape[1]:
            return nn.functional.batch_norm(input, self.running_mean, self.running_var, self.weight, self.bias)
        return super().forward(input)


def _per_point(*widths: int) -> list[nn.Module]:
    return [
        layer
        for before, after in pairwise(widths)
        for layer in (nn.Conv1d(before, after, 1, bias=False), nn.BatchNorm1d(after), nn.ReLU(inplace=True))
    ]


def _dense(*widths: int) -> list[nn.Module]:
    return [
        layer
        for before, after in pairwise(widths)
        for layer in (nn.Linear(before, after, bias=False), _BatchNorm(after), nn.ReLU())
    ]


class _ChannelsFirst(nn.Module):
    def forward(self, points: Tensor) -> Tensor:
        return points.transpose(1, 2)


class _Describe(nn.Module):
    """Parts a cloud's shape from its size, so that small objects are told apart as well as large ones.

    A point gets its place in the scaled cloud, and values that no turn about z and no mirror changes: its distances
    along the cloud's length, width and height, from the up axis and from the centre, and the logs of those three sizes.
    """

    def forward(self, points: Tensor) -> Tensor:
        size = points.square().sum(1, keepdim=True).mean(2, keepdim=True) + 1e-8
        shape = points / size.sqrt()
        x, y, z = shape.unbind(1)
        flat, tall = x * x + y * y, z * z
        # At doubled angles, the mean of the points lies along the longest horizontal axis.
        doubled = torch.stack([x * x - y * y, 2 * x * y], 1)
        axis = doubled.mean(2, keepdim=True)
        lean = (doubled * axis).sum(1) / (axis.square().sum(1) + 1e-4).sqrt()
        squares = torch.stack([(flat + lean) / 2, (flat - lean) / 2, tall, flat, flat + tall], 1).clamp(min=1e-6)
        sizes = ((squares[:, :3].mean(2, keepdim=True) + 1e-3) * size).log() / 2
        return torch.cat([shape, squares.sqrt(), sizes.expand_as(shape)], 1)


class _Transform(nn.Module):
    """A T-Net: multiplies a cloud's features by a matrix that it predicts, at first the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.points = nn.Sequential(*_per_point(width, 64, 128, 1024))
        last = nn.Linear(256, width * width)
        nn.init.zeros_(last.weight)
        last.bias = nn.Parameter(torch.eye(width).flatten())
        self.cloud = nn.Sequential(*_dense(1024, 512, 256), last)
        self.matrices: Tensor | None = None
        """Of the last training pass."""

    def forward(self, x: Tensor) -> Tensor:
        matrices = self.cloud(self.points(x).max(2).values).unflatten(1, (x.shape[1], x.shape[1]))
        if self.training:
            self.matrices = matrices
        return matrices @ x

    def __getstate__(self) -> dict[str, object]:
        """A tensor inside a graph cannot be copied, and methods copy networks."""
        return {**super().__getstate__(), "matrices": None}


class _Pool(Readout):
    """The maximum over points, with `mean` also their mean; then dense layers."""

    def __init__(self, layers: list[nn.Module], mean: bool) -> None:
        super().__init__()
        self.layers, self.mean = nn.Sequential(*layers), mean

    def forward(self, maps: list[Tensor]) -> Tensor:
        pooled = maps[-1].max(2).values
        return self.layers(torch.cat([pooled, maps[-1].mean(2)], 1) if self.mean else pooled)


def _block(layers: list[nn.Module], width: int) -> Block:
    return Block(nn.Sequential(*layers), "channels", width)


class PointNet(Backbone):
    """The published classifier up to its last layer, with the input and the feature transform."""

    def __init__(self) -> None:
        blocks = [
            _block([_ChannelsFirst(), _Transform(3), *_per_point(3, 64, 64)], 64),
            _block([_Transform(64), *_per_point(64, 64, 128)], 128),
            _block(_per_point(128, 1024), 1024),
        ]
        super().__init__(blocks, _Pool([*_dense(1024, 512, 256), nn.Dropout(0.3)], mean=False), 256)

    def penalty(self) -> Tensor | None:
        """The batch mean of |I - A A^T|^2 over the feature transforms A, weighted."""
        transform = self.block(1).get_submodule("body.0")
        assert isinstance(transform, _Transform)
        if transform.matrices is None:
            return None
        matrices, transform.matrices = transform.matrices.float(), None
        error = matrices @ matrices.transpose(1, 2) - torch.eye(matrices.shape[1], device=matrices.device)
        return _ORTHOGONALITY_WEIGHT * error.square().sum((1, 2)).mean()


def small_pointnet() -> Backbone:
    """Narrow and without transforms."""
    blocks = [
        _block([_ChannelsFirst(), _Describe(), *_per_point(11, 32)], 32),
        _block(_per_point(32, 64), 64),
        _block(_per_point(64, 128), 128),
    ]
    return Backbone(blocks, _Pool([*_dense(256, 256), nn.Dropout(0.3)], mean=True), 256)
