"""The models that `auto` tries on point clouds, and the made-up shifts that it judges them under."""

from collections.abc import Callable

import numpy as np

from farshore.data.index import Index
from farshore.modalities.points.clouds import read_cloud
from farshore.modalities.points.findings import sources
from farshore.modalities.portfolio import Candidate, Shift

CANDIDATES: tuple[Candidate, ...] = (
    Candidate("true-size", {"method": "erm", "points.keep_scale": True}),
    Candidate("any-pose", {"method": "erm", "points.align": True}),
    Candidate("upright", {"method": "erm"}, costly=True),
    Candidate("true-size-any-pose", {"method": "erm", "points.keep_scale": True, "points.align": True}, "thorough"),
)
_MOST_POINTS = 4096


def _shift(change: Callable[[np.ndarray, np.random.Generator], np.ndarray]) -> Shift:
    def shift(index: Index, generator: np.random.Generator) -> Index:
        clouds = (read_cloud(*source) for source in sources(index))
        changed = [change(generator.permutation(cloud)[:_MOST_POINTS] - cloud.mean(0), generator) for cloud in clouds]
        return index.with_inputs(
            {"source": changed, "row": np.full(len(index), -1), "turn": np.zeros(len(index), bool)}
        )

    return shift


def _sparser(cloud: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    return cloud[: max(int(min(len(cloud), 256) * generator.uniform(0.15, 0.5)), 8)]


def _one_sided(cloud: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    return cloud[np.argsort(cloud @ generator.normal(size=3))[: max(int(0.8 * len(cloud)), 8)]]


def _noisy(cloud: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    return cloud * generator.uniform(0.8, 1.25) + generator.normal(0, 0.04 * cloud.std(), cloud.shape)


def _turned(cloud: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    return cloud @ np.linalg.qr(generator.normal(size=(3, 3))).Q


SHIFTS: dict[str, Shift] = {
    "fewer points": _shift(_sparser),
    "occlusion": _shift(_one_sided),
    "noise and size": _shift(_noisy),
    "pose": _shift(_turned),
}
