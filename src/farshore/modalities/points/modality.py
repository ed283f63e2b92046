"""Point clouds."""

import math
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from farshore import settings as config
from farshore.console import progress
from farshore.data.index import Index, Problem
from farshore.errors import UsageError, unknown
from farshore.files import read_json, write_json
from farshore.modalities.base import Defaults, Modality, Trait
from farshore.modalities.export_input import ExportInput
from farshore.modalities.points import portfolio
from farshore.modalities.points.clouds import read_cloud
from farshore.modalities.points.findings import FAR, SCALE_ADVICE, out_of_scale, radius, some, sources
from farshore.modalities.ranges import covering_range
from farshore.models import own
from farshore.models.backbone import Backbone
from farshore.models.pointnet import PointNet, small_pointnet
from farshore.nn.tensors import Samples, stack

_BACKBONES = {"pointnet-small": small_pointnet, "pointnet": PointNet}
_SPARE = 4
"""A decoded cloud has this many times the points that the model reads, so each epoch sees other ones."""


def shuffled(cloud: np.ndarray, count: int) -> np.ndarray:
    """Shuffled, whatever order the points came in; none repeats until all are used."""
    order = np.lexsort(cloud.T)[np.random.RandomState(0).permutation(len(cloud))]
    return cloud[np.resize(order, count)]


def upright(cloud: np.ndarray, up: str) -> np.ndarray:
    """Centred, and with the axis `up` as z."""
    cloud = np.roll(cloud.astype(np.float64), 2 - "xyz".index(up), axis=1)
    return cloud - cloud.mean(0)


def aligned(cloud: np.ndarray) -> np.ndarray:
    """Turn a centred cloud to its principal axes, the longest along z, each with its longer tail positive."""
    turned = cloud @ np.linalg.eigh(cloud.T @ cloud).eigenvectors
    return turned * np.where((turned**3).sum(0) < 0, -1, 1)


def _bounds(radii: list[float]) -> list[float]:
    return np.exp(covering_range(np.log(np.maximum(radii, 1e-12)))).tolist()


def _uniform(like: Tensor, low: float, high: float, width: int = 1) -> Tensor:
    """One draw, or `width`, per cloud: (N, 1, width)."""
    return low + (high - low) * torch.rand(len(like), 1, width, device=like.device)


def _thin(clouds: Tensor, count: int, least: float) -> Tensor:
    """`count` random points of each cloud, centred again, as a poorer scanner might have seen it.

    Only a random share of them, from `least` up, differ. Half the clouds also fade towards a random side.
    """
    distinct = (count * least ** _uniform(clouds, -0.5, 1).clamp(min=0)).ceil().long()[:, 0]
    along = (clouds * torch.randn_like(clouds[:, :1])).sum(2)
    odds = along / (along.std(1, keepdim=True) + 1e-9) * _uniform(clouds, -2, 2).clamp(min=0)[:, 0]
    # The largest log-odds after Gumbel noise are a weighted draw without replacement.
    order = (odds - torch.empty_like(odds).exponential_().log()).topk(count).indices
    rows = order.gather(1, torch.arange(count, device=clouds.device) % distinct)
    thinned = clouds.gather(1, rows[..., None].expand(-1, -1, 3))
    return thinned - thinned.mean(1, keepdim=True)


def _spin(clouds: Tensor) -> Tensor:
    """Turn each cloud about z."""
    angle = _uniform(clouds, 0, math.tau)[:, 0]
    x, y, z = clouds.unbind(2)
    return torch.stack([x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos(), z], 2)


def _shake(clouds: Tensor, stretch: float, jitter: float) -> Tensor:
    """Stretch each axis, and move each point by a share of its cloud's radius."""
    radii = clouds.norm(dim=2, keepdim=True).amax(1, keepdim=True)
    return clouds * _uniform(clouds, 1 - stretch, 1 + stretch, 3) + jitter * radii * torch.randn_like(clouds)


class Points(Modality):
    """A model input is (N, P, 3): centred, with z up, and about as large as the unit sphere."""

    name = "points"
    traits = frozenset({"one-label", "batchnorm"})
    candidates, shifts = portfolio.CANDIDATES, portfolio.SHIFTS
    reading_options = ("up", "pointda_poses")
    eval_batch_size = 32

    class Options(config.Options):
        count: int | None = Field(None, ge=8, le=16_384)
        """The points that the model reads of each cloud: 1,024 for `pointnet`, otherwise 128."""
        keep_scale: bool = False
        """Keep the clouds' sizes, and do not fit each into the unit sphere."""
        align: bool = False
        """Turn each cloud to its principal axes, for objects that come in any pose."""
        up: Literal["x", "y", "z"] = "z"
        """The vertical axis; training turns clouds about it."""
        thin: float = Field(0.08, gt=0, le=1)
        """Training thins clouds to as little as this share of `count`."""
        pointda_poses: bool = False
        """PointDA-10's protocol: turn ScanNet's clouds, and ShapeNet's but for its plants. It uses test labels."""

    @classmethod
    def default_backbone(cls, needs: frozenset[Trait]) -> str:
        return "pointnet-small"

    def pretrained(self) -> bool:
        return False

    def defaults(self) -> Defaults:
        if self.settings.backbone == "pointnet":
            return Defaults(epochs=50, batch_size=32, lr=1e-3)
        return Defaults(epochs=120, batch_size=64, lr=5e-3, weight_decay=0.05, steps=(400, 10_000))

    @property
    def _count(self) -> int:
        return self.options.count or (1024 if self.settings.backbone == "pointnet" else 128)

    def check(self, index: Index) -> list[Problem]:
        problems = []
        with progress("Checking point clouds", len(index)) as advance:
            for name, source in zip(index.meta["name"], sources(index), strict=True):
                try:
                    read_cloud(*source)
                except UsageError as error:
                    problems.append(Problem.unreadable(name, str(error)))
                advance(1)
        return problems

    def fit(self, train: Index) -> Backbone:
        backbone, self._unit, self._radii = self._backbone(), 1.0, [1.0, 1.0]
        if self.options.keep_scale:
            radii = [radius(self._read(source)) for source in sources(some(train))]
            self._unit, self._radii = float(np.median(radii)) or 1.0, _bounds(radii)
        return backbone

    def save(self, folder: Path) -> None:
        own.save(self.module, folder)
        write_json(folder / "points.json", {"unit": self._unit, "radii": self._radii})

    def restore(self, folder: Path) -> Backbone:
        self.module = own.restore(self.module, folder)
        saved = read_json(folder / "points.json")
        self._unit = saved["unit"]
        self._radii = saved.get("radii", [self._unit / FAR, self._unit * FAR])  # Older runs saved only the median.
        return self._backbone()

    def _backbone(self) -> Backbone:
        if self.module is not None:
            return own.wrap(self.module, self._count, 3)
        name = str(self.settings.backbone)
        if name not in _BACKBONES:
            raise unknown("backbone for point clouds", name, _BACKBONES)
        return _BACKBONES[name]()

    def _read(self, source: tuple[object, int, bool, str | None]) -> np.ndarray:
        return upright(read_cloud(*source), self.options.up)

    def export_input(self, folder: Path) -> ExportInput:
        from farshore.modalities.points.export import export_input

        return export_input(self, folder)

    def decode(self, index: Index) -> Samples:
        decoded = np.empty((len(index), _SPARE * self._count, 3), np.float32)
        for row, source in enumerate(sources(index)):
            cloud = self._read(source)
            sample = shuffled(aligned(cloud) if self.options.align else cloud, decoded.shape[1])
            decoded[row] = sample / (self._unit if self.options.keep_scale else radius(sample) or 1.0)
        return torch.from_numpy(decoded)

    def warnings(self, index: Index) -> list[str]:
        warning = out_of_scale(index, *self._radii) if self.options.keep_scale else None
        return [f"{warning} {SCALE_ADVICE}"] if warning else []

    def inputs(self, samples: Samples) -> Tensor:
        clouds = stack(samples)[:, : self._count]
        return clouds - clouds.mean(1, keepdim=True)

    def augment(self, samples: Samples, targets: Samples | None) -> tuple[Tensor, Tensor | None]:
        clouds = _shake(_thin(stack(samples), self._count, self.options.thin), 0.1, 0.01)
        return self._pose(clouds), None if targets is None else stack(targets)

    def perturb(self, x: Tensor, strong: bool) -> Tensor:
        if strong:
            return self._pose(_shake(_thin(x, x.shape[1], self.options.thin), 0.15, 0.02))
        return _shake(x, 0.03, 0.005)

    def _pose(self, clouds: Tensor) -> Tensor:
        if not self.options.align:
            return _spin(clouds)
        # Principal axes have no sure direction, so a model must know a shape either way round.
        return clouds * torch.where(_uniform(clouds, 0, 1, 3) < 0.5, -1, 1)

    def preview(self, index: Index) -> list[np.ndarray]:
        clouds = map(self._read, sources(index))
        return [shuffled(cloud, min(len(cloud), 1024)).astype(np.float32) for cloud in clouds]
