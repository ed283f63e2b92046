"""What users must hear about how their images are read."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from farshore.errors import listing
from farshore.modalities.image.images import frames_and_alpha, load, reading
from farshore.modalities.image.rasters import BYTES, Raster, is_transparency, read_raster
from farshore.modalities.image.reader import ImageReader, Rendered

_FRAMES = "have further frames or pages, which are not read. Save each one that matters as a file of its own."
_WASHED_OUT = (
    "have hardly an opaque pixel, so their alpha channel washes the colours out to white. If that band is a "
    "measurement, such as infrared, choose bands with --bands, as in --bands 1,2,3."
)
_OWN_RANGE = (
    "hold more than 8-bit colour. This run was stored without a range, so it may drop their bands or their "
    "brightness. Train it again."
)


def counted(names: Sequence[str], remarks: Iterable[list[str]]) -> list[str]:
    """One warning for each remark, with the number of images and the first of them."""
    having: dict[str, list[str]] = {}
    for name, found in zip(names, remarks, strict=True):
        for remark in found:
            having.setdefault(remark, []).append(name)
    return [f"{len(some):,} of {len(names):,} images, such as {some[0]}, {remark}" for remark, some in having.items()]


def remarks(reader: ImageReader, source: Any) -> list[str]:
    """What is left out of this image or may be misread, each to follow "3 of 10 images"."""
    with reading(source):
        value = load(source)
        if isinstance(value, Rendered):
            return []
        raster = reader.raster(value)
        if reader.own_ranges:
            return [_OWN_RANGE] if raster else []
        found = _on_picture(value) if raster is None else [] if reader.bands else _on_bands(raster)
        depth = raster.depth if raster else BYTES
        if depth != reader.depth:
            found.append(
                f"are {depth}, where the training images are mostly {reader.depth}, so their brightness may not "
                "compare. Save all images at one bit depth."
            )
        return found + (_on_values(reader, raster) if raster and depth != BYTES else [])


def _on_picture(value: Any) -> list[str]:
    frames, alpha = frames_and_alpha(value)
    return [_FRAMES] * frames + [_WASHED_OUT] * (alpha is not None and not is_transparency(alpha))


def _on_bands(raster: Raster) -> list[str]:
    found = [_FRAMES] * bool(raster.other_pages)
    if raster.bands > raster.shown + raster.alpha:
        has = f"{raster.bands} bands" + f" on {raster.pages} pages" * (raster.pages > 1)
        if raster.bands == 4 and raster.pages == 1:
            has += ", of which the last is not taken for alpha"
        read = "band 1 is" if raster.shown == 1 else f"bands 1 to {raster.shown} are"
        found.append(f"have {has}. Only {read} read, and the others are dropped. Choose up to three with --bands.")
    return found


def _on_values(reader: ImageReader, raster: Raster) -> list[str]:
    values, found = raster.numbers(reader.chosen(raster)), []
    known = ~np.isnan(values)
    if not known.all():
        found.append("have no-data pixels, which are left out of the range and read as black.")
    if reader.low:
        scaled = ((values - reader.low) / np.subtract(reader.high, reader.low))[known]
        if np.mean(np.abs(scaled - 0.5) > 0.6) > 0.1 or scaled.min() < scaled.max() < reader.dimmest / 4:
            found.append(
                f"have values far outside the training range, {reader.scaling()}, or fill little of it, and so lose "
                "their contrast. Convert them to the units and the bit depth of the training images."
            )
    return found


def format_and_range(reader: ImageReader, source: Any) -> tuple[str, float, float]:
    """Such as `16-bit, 4 bands`, and the least and the greatest value of the bands that are read."""
    with reading(source):
        raster = read_raster(load(source), every_band=True)
        assert raster
        values = raster.numbers(reader.chosen(raster))
        pages = f" on {raster.pages} pages" * (raster.pages > 1)
        bands = "grey" if raster.bands == 1 else f"{raster.bands} bands{pages}{' with alpha' * raster.alpha}"
        return f"{raster.depth}, {bands}", float(np.nanmin(values)), float(np.nanmax(values))


def summary(found: Sequence[tuple[str, float, float]]) -> str:
    """One line from the `format_and_range` of some images."""
    formats, lows, highs = zip(*found, strict=True)
    kinds = listing((f"({kind})" if len(set(formats)) > 1 else kind for kind, _ in Counter(formats).most_common()), 4)
    return f"{kinds}; values from {min(lows):.6g} to {max(highs):.6g} in {len(found):,} images"
