"""A folder of masks that was taken for a class of images."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from farshore.data.index import Index, Problem

_MASK_NAME = re.compile(r"mask|label|annot|truth|trimap|seg|(^|[\W_])(gt|ann|target)s?($|[\W_])", re.IGNORECASE)
_FEW_CLASSES = 6
"""Among more classes than this, only those named like masks are opened."""


def _flat_share(sources: Sequence[Any]) -> float:
    """The median share of an image's pixels that have one of its eight commonest colours, in a few images."""
    shares = []
    for source in sources[:: len(sources) // 5 + 1]:
        try:
            with Image.open(source) as image:
                small = image.resize((64, 64), Image.Resampling.NEAREST)
        except Exception:  # Decoders raise errors of many types, and `Modality.check` names the file.
            continue
        counts = np.unique(np.asarray(small).reshape(64 * 64, -1), axis=0, return_counts=True)[1]
        shares.append(np.sort(counts)[-8:].sum() / counts.sum())
    return float(np.median(shares)) if shares else np.nan


def _stem(path: str) -> str:
    """What an image's name shares with its mask's: its digits, if it has any."""
    stem = os.path.splitext(os.path.basename(path))[0]
    return "".join(re.findall(r"\d", stem)) or stem


def mask_classes(index: Index) -> Iterator[Problem]:
    """Classes of nearly flat images beside one of photos, that are named like masks or pair with it file by file."""
    files: dict[str, list[str]] = {}
    for label, source in zip(index.meta["label"].tolist(), index.inputs["source"], strict=True):
        if label and isinstance(source, str):
            files.setdefault(label, []).append(source)
    for label, own in files.items():
        named = bool(_MASK_NAME.search(label))
        if not (named or len(files) <= _FEW_CLASSES):
            continue
        stems = set(map(_stem, own))
        others = [other for other in list(files)[: _FEW_CLASSES + 1] if other != label]
        partners = [other for other in others if named or stems <= set(map(_stem, files[other]))]
        photos = (other for other in partners if _flat_share(files[other]) < 0.6)
        if partners and _flat_share(own) >= 0.8 and (partner := next(photos, None)):
            yield Problem(
                label,
                f"This class looks like the masks of '{partner}': its images hold only a few colours.",
                "For segmentation, call the two folders images and masks; otherwise move the masks out of DATA.",
            )
