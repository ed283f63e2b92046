"""Predicted masks, in memory and as files."""

import colorsys
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from farshore.errors import UsageError
from farshore.files import write_text
from farshore.replacement import recover, replacing

_CLASSES, _ADAPT = "classes.txt", "adapt.txt"
PALETTE = np.array(
    [colorsys.hsv_to_rgb(number * 0.381966 % 1, 0.85 - 0.25 * (number % 3), 0.95) for number in range(255)]
    + [(0, 0, 0)]
)
"""A colour in [0, 1] for each class number; black for 255."""


@dataclass(frozen=True)
class Masks:
    """One mask of class numbers per readable input, at the input's size; 255 where the model abstained."""

    inputs: list[str]
    masks: list[np.ndarray]
    classes: list[str]
    adapt: str | None = None
    """The test-time adaptation that these inputs were used for."""

    def __len__(self) -> int:
        return len(self.inputs)


def mask_paths(sources: Sequence[object], folder: Path) -> list[Path]:
    """`<stem>.png`, below the same subfolders where inputs come from several; never an input itself."""
    paths = [Path(os.path.abspath(s if isinstance(s, str) else f"input-{n}")) for n, s in enumerate(sources)]
    root = Path(os.path.commonpath([path.parent for path in paths]))
    relative = {path: path.relative_to(root) for path in paths}
    targets = {path: folder / name.with_suffix(".png") for path, name in relative.items()}
    if len(set(targets.values())) < len(targets):  # Such as a.jpg beside a.png.
        targets = {path: folder / f"{name}.png" for path, name in relative.items()}
    if {target.parent.resolve() for target in targets.values()} & {path.parent.resolve() for path in paths}:
        raise UsageError(f"--out {folder} would put masks among the input images. Choose another folder.")
    recover(folder)
    if not (folder / _CLASSES).is_file() and (taken := next(filter(Path.exists, targets.values()), None)):
        raise UsageError(f"{taken} exists, and is no earlier prediction: it may be a true mask. Choose another --out.")
    return [targets[path] for path in paths]


def palette_image(mask: np.ndarray) -> Image.Image:
    image = Image.fromarray(mask)
    image.putpalette((PALETTE * 255).astype(np.uint8).tobytes())
    return image


def write_masks(
    masks: Iterable[tuple[Path, np.ndarray]], classes: Sequence[str], folder: Path, adapt: str | None
) -> None:
    """Palette PNGs, whose pixel values are line numbers of `classes.txt`, from zero; `adapt.txt` after adaptation."""
    with replacing(folder, outdated=[folder / _ADAPT]) as new:
        write_text(new / _CLASSES, "".join(f"{name}\n" for name in classes))
        if adapt:
            write_text(new / _ADAPT, f"{adapt}\n")
        for path, mask in masks:
            target = new / path.relative_to(folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            palette_image(mask).save(target, "PNG")
