"""How a run turns any image into 8-bit RGB: the bands and the range are decided once, on the training images."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from farshore.errors import UsageError, listing
from farshore.modalities.image.images import load, reading, view
from farshore.modalities.image.rasters import BYTES, Raster, opaque, read_raster
from farshore.modalities.ranges import covering_range

_PIXELS_OF_EACH = 4096
_FEW_LEVELS = 32
_FULL_SCALES = (255, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)


class Rendered(np.ndarray):
    """8-bit RGB pixels, (H, W, 3), to which a run's bands and range have already been applied."""


def rendered(pixels: Any) -> Rendered:
    return np.asarray(pixels).view(Rendered)


def parse_bands(given: Sequence[str]) -> list[int]:
    if len(given) > 3 or not all(each.isdecimal() and int(each) > 0 for each in given):
        raise UsageError(
            f"--bands {','.join(given)}: a model sees at most three bands, as red, green and blue. "
            "Give one to three numbers, counted from 1, as in --bands 4,3,2."
        )
    return [int(each) for each in given]


@dataclass(frozen=True)
class ImageReader:
    bands: Sequence[int] = ()
    """Counted from 1. Without any, the first three of the first page."""
    depth: str = BYTES
    """That of most training images."""
    low: Sequence[float] = ()
    high: Sequence[float] = ()
    """For red, green and blue, the values that become 0 and 255. Empty if the training images needed no scaling."""
    dimmest: float = 0.0
    """A lower bound of the training images' peaks, as a share of the range."""
    own_ranges: bool = False
    """For runs stored before ranges were: Pillow reads every file, and deep grey is stretched image by image."""

    @property
    def ordinary(self) -> bool:
        return not (self.bands or self.low or self.own_ranges)

    def read(self, source: Any, draft: int | None = None) -> Image.Image:
        """Upright RGB. With `draft`, a JPEG is decoded at the smallest scale that leaves both sides that long."""
        with reading(source):
            value = load(source)
            raster = None if self.own_ranges else self.raster(value)
            return view(value, draft) if raster is None else Image.fromarray(self._render(raster))

    def sample(self, source: Any) -> tuple[Raster | None, np.ndarray | None]:
        """What `fitted` needs of a training image: its raster without pixels and, if it is deep, a few (P, 3)."""
        with reading(source):
            raster = read_raster(load(source), bool(self.bands))
            if raster is None or raster.depth == BYTES:
                return None, None
            pixels = raster.numbers(self.chosen(raster)).reshape(-1, 3)
            some = pixels[np.random.default_rng(0).integers(len(pixels), size=_PIXELS_OF_EACH)]
            extremes = [np.fmin.reduce(pixels), np.fmax.reduce(pixels)]
            return replace(raster, values=raster.values[:0].copy(), unscaled=None), np.vstack([some, *extremes])

    def fitted(self, samples: Iterable[tuple[Raster | None, np.ndarray | None]]) -> "ImageReader":
        """The range covers the least value and the greatest, but stops short of far outliers such as hot pixels."""
        found = list(samples)
        deep = [(raster, pixels) for raster, pixels in found if raster and pixels is not None]
        if all(raster.ordinary for raster, _ in deep):
            return self
        ((depth, _),) = Counter(raster.depth if raster else BYTES for raster, _ in found).most_common(1)
        ((commonest, _),) = Counter(raster.depth for raster, _ in deep).most_common(1)
        images = np.stack([pixels for raster, pixels in deep if raster.depth == commonest]).astype(np.float64)
        # The channels of a colour image share a range, which keeps its hues. Other bands have units of their own.
        colour = not self.bands and all(raster.bands // raster.pages - raster.alpha == 3 for raster, _ in deep)
        low, high = np.transpose([_range(images if colour else images[..., band]) for band in range(3)])
        scaled = ((images - low) / (high - low)).reshape(len(images), -1)
        peaks = np.nanmax(scaled, 1)[np.nanmax(scaled, 1) > np.nanmin(scaled, 1)]
        dimmest = max(covering_range(peaks)[0], 0.0) if len(peaks) else 0.0
        return replace(self, depth=depth, low=low.tolist(), high=high.tolist(), dimmest=dimmest)

    def describe(self) -> str:
        """How images are read, for users."""
        bands = f"bands {','.join(map(str, self.bands))}" if self.bands else "grey or the first three bands"
        return f"{bands}; " + (f"{self.scaling()} becomes black to white" if self.low else "8-bit values as they are")

    def scaling(self) -> str:
        return listing(dict.fromkeys(f"{low:.6g} to {high:.6g}" for low, high in zip(self.low, self.high, strict=True)))

    def raster(self, value: Any) -> Raster | None:
        """`None` where a viewer's reading is the right one."""
        if isinstance(value, Rendered):
            return None
        raster = read_raster(value, bool(self.bands))
        if raster and raster.unscaled and not self.low:
            return raster.unscaled
        if raster and raster.ordinary and not self.bands and (raster.depth == BYTES or not self.low):
            return None
        return raster

    def chosen(self, raster: Raster) -> list[int]:
        """The bands for red, green and blue, counted from 0. Of fewer than three, the last repeats."""
        if max(self.bands, default=0) > raster.bands:
            raise ValueError(f"--bands asks for band {max(self.bands)}, and it has {raster.bands}")
        chosen = [band - 1 for band in self.bands] or list(range(raster.shown))
        return [*chosen, chosen[-1], chosen[-1]][:3]

    def _render(self, raster: Raster) -> np.ndarray:
        chosen = self.chosen(raster)
        if raster.depth == BYTES:
            values = raster.values[..., chosen]
        else:
            values = raster.numbers(chosen)
            low, high = np.array((self.low, self.high) if self.low else _likely_range(raster, values), values.dtype)
            values = np.nan_to_num(((values - low) * (255 / (high - low))).clip(0, 255), copy=False)
        if raster.alpha and not self.bands:
            alpha = raster.values[..., raster.shown, None]
            values = 255 - (255 - values) * (alpha / (255 if alpha.max() == 255 else opaque(alpha.dtype)))
        return np.ascontiguousarray(values if values.dtype == np.uint8 else np.rint(values).astype(np.uint8))


def _range(values: np.ndarray) -> tuple[float, float]:
    """Of some pixels of each image, (N, P, ...)."""
    known = values[~np.isnan(values)]
    if not known.size:
        return 0.0, 1.0
    inner = known[(known > known.min()) & (known < known.max())]
    if len(np.unique(inner[:: len(inner) // 10_000 + 1])) > _FEW_LEVELS:
        # One value far from all others, such as 65535, marks no data or saturation, however many pixels have it.
        known = known.clip(inner.min() - np.ptp(inner), inner.max() + np.ptp(inner))
    least, low, high, greatest = np.percentile(known, [0, 0.1, 99.9, 100]).tolist()
    if high > low:
        least, greatest = max(least, low - (high - low)), min(greatest, high + (high - low))
    images = values.reshape(len(values), -1).clip(least, greatest)
    images = images[~np.isnan(images).all(1)]
    least, greatest = covering_range(np.nanmin(images, 1), np.nanmax(images, 1))
    return least, greatest if greatest > least else least + 1


def _likely_range(raster: Raster, values: np.ndarray) -> tuple[float, float]:
    """For a deep image in a run without a range: the least usual full scale that holds it, or else its own range."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    scales = [scale for scale in (*(1,) * (raster.values.dtype.kind == "f"), *_FULL_SCALES) if scale >= high]
    return (0, scales[0]) if low >= 0 and scales else (low, high if high > low else low + 1)
