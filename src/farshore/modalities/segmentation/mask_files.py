"""The values in mask files, before they are given a meaning."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from farshore.data.delimited import Delimited
from farshore.errors import UsageError
from farshore.modalities.image.images import decode, is_turned, opened, read_image, reading

VOID = 255
CITYSCAPES_IDS = (7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33)
_RGB = r"(?P<r>\d+) (?P<g>\d+) (?P<b>\d+)"
_TABLE_HINT = "Give a file with a line `R G B name` for each class: --set segmentation.colours=FILE."


@dataclass(frozen=True)
class MaskFile:
    """What is known of one mask."""

    path: str
    pixels: dict[int, int]
    """How many have each value."""
    solid: frozenset[int]
    """The values that fill some area, and are not only found along edges."""
    grey_area: int
    """How many pixels lie in flat areas that are neither dark nor bright."""
    palette: dict[int, tuple[int, ...]]
    jpeg: bool
    turned: bool
    """Whether it has an EXIF tag that turns it."""
    frames: bool
    """Whether it has more than one frame or page."""


def survey_mask(path: str, ids: str, coloured: bool) -> MaskFile:
    with reading(path):
        status = Path(path).stat()
    return _survey(path, ids, coloured, (status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=20_000)
def _survey(path: str, ids: str, coloured: bool, version: tuple[int, int]) -> MaskFile:
    """Classes, warnings and each of `auto`'s models ask for the same files."""
    values = read_values(path, ids, coloured)
    pixels = count_values(values)
    solid, grey_area = frozenset(pixels), 0
    if not (ids or coloured) and len(pixels) > 2 and max(pixels) >= 64:
        centre = values[1:-1, 1:-1].astype(np.int16)
        sides = values[:-2, 1:-1], values[2:, 1:-1], values[1:-1, :-2], values[1:-1, 2:]
        step = np.maximum.reduce([np.abs(centre - side) for side in sides])
        solid = frozenset(count_values(values[1:-1, 1:-1][step == 0]))
        grey_area = int(((step <= 20) & (np.abs(centre - 128) < 80)).sum())
    with reading(path), opened(path) as image:
        colours = (image.getpalette() or []) if image.mode == "P" and not (ids or coloured) else []
        palette = {value: tuple(colours[3 * value : 3 * value + 3]) for value in pixels if colours}
        frames = bool(getattr(image, "is_animated", False))
        return MaskFile(path, pixels, solid, grey_area, palette, image.format == "JPEG", is_turned(path), frames)


def total_pixels(files: Iterable[MaskFile]) -> Counter[int]:
    total: Counter[int] = Counter()
    for file in files:
        total.update(file.pixels)
    return total


def count_values(values: np.ndarray) -> dict[int, int]:
    if values.dtype == np.uint8:
        return {value: count for value, count in enumerate(np.bincount(values.ravel()).tolist()) if count}
    return dict(zip(*(each.tolist() for each in np.unique(values, return_counts=True)), strict=True))


def read_colours(path: str, encoding: str | None = None) -> dict[int, str]:
    """From 0xRRGGBB to the class name. A row is `R G B name` or `name R G B`; a header may stand above."""
    table = {}
    for place, (line, cells) in enumerate(_colour_rows(path, encoding)):
        row = " ".join(cells)
        found = re.fullmatch(rf"{_RGB} (?P<name>.+)", row) or re.fullmatch(rf"(?P<name>.+) {_RGB}", row)
        channels = [int(found[band]) for band in "rgb"] if found else []
        if found and max(channels) < 256:
            table[int.from_bytes(bytes(channels))] = found["name"]
        elif place or re.search(r"\d", row):
            raise UsageError(f"Line {line} of {path} is not a colour and a name. {_TABLE_HINT}")
    if not table:
        raise UsageError(f"The colour table {path} is empty. {_TABLE_HINT}")
    return table


def _colour_rows(path: str, encoding: str | None) -> list[tuple[int, list[str]]]:
    records = Delimited(Path(path).expanduser(), encoding).records()
    rows = ((line, " ".join(cells).replace(",", " ").split()) for line, cells in records)
    return [(line, words) for line, words in rows if words and not words[0].startswith("#")]


def read_values(path: str, ids: str, coloured: bool) -> np.ndarray:
    """(H, W) class numbers as the file has them, or colours as 0xRRGGBB."""
    if coloured:
        return np.asarray(read_image(path)) @ np.array([1 << 16, 1 << 8, 1], np.int32)
    mask = read_mask(path, ids)
    if mask.ndim == 3:
        raise UsageError(f"The mask {path} holds colours, not class numbers. {_TABLE_HINT}")
    return mask


def read_mask(path: str | Path, ids: str = "") -> np.ndarray:
    """(H, W) indices, or (H, W, 3) for a mask that is truly coloured.

    With `ids="cityscapes"`, label ids become the 19 training classes, and all others 255.
    """
    with reading(path):
        image = decode(path)
        if image.mode in ("1", "L", "P", "F") or image.mode.startswith("I"):
            mask = np.array(image)
        elif image.mode in ("LA", "PA"):
            mask = np.array(image.getchannel(0))
        else:
            mask = np.array(image.convert("RGB"))
            if (mask == mask[..., :1]).all():
                mask = mask[..., 0].copy()
        if mask.dtype.kind == "f" and not (np.isfinite(mask) & (mask == np.rint(mask))).all():
            raise ValueError("a mask holds whole class numbers, and this one holds fractions")
        if mask.dtype != np.uint8:
            mask = mask.astype(np.uint8 if mask.min() >= 0 and mask.max() <= VOID else np.int32)
        if ids == "cityscapes":
            if mask.ndim == 3:
                raise ValueError("it holds colours, not Cityscapes label ids")
            table = np.full(256, VOID, np.uint8)
            table[list(CITYSCAPES_IDS)] = range(len(CITYSCAPES_IDS))
            mask = table[mask.clip(0, VOID)]
        return mask
