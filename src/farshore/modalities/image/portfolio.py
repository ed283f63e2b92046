"""The models that `auto` tries on images, and the made-up shifts that it judges them under."""

import numpy as np
from PIL import Image

from farshore.modalities.image.shifts import Change, changed, other_light
from farshore.modalities.portfolio import FROZEN_HEADS, Candidate, Shift

_SMALL_NETWORK = {
    "method": "erm",
    "backbone": "resnet18.a1_in1k",
    "tune": "all",
    "image_size": 64,
    "batch_size": 16,
    "image.stages": 3,
    "lr": 2e-3,
    "backbone_lr_scale": 0.3,
    "image.standardize": True,
    "image.strong": 1.0,
    "image.invert": 0.3,
    "image.flip": False,
    "image.rotate": 15,
    "image.crop_area": 0.8,
}
_WHERE_HARMLESS = {"turn": {"image.rotate": 180, "image.flip": True}}
_NAMES = {"ridge.names": True, "self-train.names": True}
CANDIDATES: tuple[Candidate, ...] = (
    Candidate(
        "dinov2-small",
        {"method": FROZEN_HEADS, "backbone": "facebook/dinov2-small"},
        races=True,
        quicker=tuple(((size / 224) ** 2, {"image_size": size}) for size in (168, 112, 70)),
    ),
    Candidate(
        "siglip2-base",
        {"method": FROZEN_HEADS, "backbone": "google/siglip2-base-patch16-224", "image_size": 160} | _NAMES,
        cost=2,
        races=True,
        gigabytes=2,
    ),
    Candidate(
        "small-network",
        _SMALL_NETWORK,
        cost=2,
        costly=True,
        good_enough=0.97,
        steps=(450, 4000),
        best_after=0.8,
        if_harmless=_WHERE_HARMLESS,
    ),
    Candidate(
        "small-network-mad",
        _SMALL_NETWORK | {"method": "mad", "mad.heads": 3, "batch_size": 32},
        "thorough",
        cost=3,
        costly=True,
        good_enough=0.97,
        steps=(900, 6000),
        best_after=0.8,
        if_harmless=_WHERE_HARMLESS,
    ),
    Candidate(
        "dinov2-base",
        {"method": FROZEN_HEADS, "backbone": "facebook/dinov2-base"},
        "thorough",
        cost=4,
        races=True,
        gigabytes=2,
    ),
)
_LARGEST_SIDE = 448


def _resized(x: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    image = Image.fromarray(np.rint(x.clip(0, 1) * 255).astype(np.uint8))
    return np.asarray(image.resize(size, Image.Resampling.BICUBIC), np.float32) / 255


def _shift(change: Change) -> Shift:
    def shrunk_first(x: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        if max(x.shape) > _LARGEST_SIDE:
            x = _resized(x, (min(x.shape[1], _LARGEST_SIDE), min(x.shape[0], _LARGEST_SIDE)))
        return change(x, generator)

    return changed(shrunk_first)


def _other_stain(x: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Dyes mix in optical density, the logarithm of the light that passes."""
    mixing = np.eye(3) * generator.uniform(0.5, 1.3) + generator.normal(0, 0.2, (3, 3))
    return np.exp(np.log(x.clip(min=0.02)) @ mixing)


def _coarse(x: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """A camera with a fraction of the resolution."""
    side = max(round(min(*x.shape[:2], 160) * generator.uniform(0.25, 0.5)), 14)
    return _resized(x, (side, side))


def _farther(x: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    margins = [np.rint(side * generator.uniform(0.05, 0.3, 2)).astype(int) for side in x.shape[:2]]
    return np.pad(x, [*margins, (0, 0)], "edge")


SHIFTS: dict[str, Shift] = {
    "light and colour": _shift(other_light),
    "stain": _shift(_other_stain),
    "blur": _shift(_coarse),
    "scale": _shift(_farther),
}
SYMMETRIES: dict[str, Shift] = {"turn": _shift(lambda x, generator: np.rot90(x, generator.choice([1, 3]))[:, ::-1])}
