"""Which files are masks, and of which images."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from farshore.data.parts import SPLITS, suffix
from farshore.data.tree import File
from farshore.spelling import fold

_SPLITS = {**SPLITS, "tr": "train", "ts": "test"}
_CERTAIN = {"images", "leftimg8bit", "masks", "labels", "gtfine"}
"""Folder names that need no folder of the other kind beside them."""
_FOLDER = re.compile(
    rf"(?:(?:.+[-_ ])?(?P<before>{'|'.join(SPLITS)})(?:_part\d)?[-_ ]?)?"
    r"(?:(?P<image>(?:jpeg|png)?images?|imgs?|img_dir|inputs?|data|rgb|leftimg8bit"
    r"|raw|originals?|photos|frames|scans|slices|tiles)"
    r"|(?P<mask>masks?|labels?|gt(?:fine)?|ground[-_ ]?truths?|annot(?:ations?)?|ann_dir|seg|segmentations?"
    r"|segmentationclass(?:png)?|trimaps?))?(?:[-_ ](?:png|jpe?g|tiff?))?"
    rf"(?:[-_ ]?(?P<after>{'|'.join(_SPLITS)}))?"
)
_MASK_AFFIX = re.compile(
    r"(_gtFine_labelIds|[-_. ](mask|label|seg|gt|segmentation|annotation|anno))$|^(mask|label|seg|gt)[-_ ]", re.I
)
_IMAGE_AFFIX = re.compile(r"(_leftImg8bit|_0000|[-_. ](image|img|sat))$|^(image|img)[-_ ]", re.I)


@dataclass(frozen=True)
class Folder:
    holds_masks: bool
    split: str


class Pairing:
    """Masks lie in a folder beside that of the images, or beside the images under names such as `a_mask.png`."""

    def __init__(self, files: Sequence[File]) -> None:
        self.folders = _find_folders(files)
        self.masks = [file for file in files if any(folder.holds_masks for folder in self._around(file))]
        if not self.masks:
            self.masks = _masks_among_images(files)
        masks = set(self.masks)
        others = [file for file in files if file not in masks]
        self.images = [file for file in others if self._around(file)] or others

    @property
    def found(self) -> bool:
        """Whether these files are images with masks."""
        certain = {(path[:-1], each.holds_masks) for path, each in self.folders.items() if fold(path[-1]) in _CERTAIN}
        if any((parent, not holds_masks) in certain for parent, holds_masks in certain):
            return True
        return bool(self.masks) and 2 * len(set(self.pair(self.images, self.masks)) - {None}) >= len(self.masks)

    def split(self, file: File) -> str:
        named = [folder.split for folder in self._around(file)]
        return next(filter(None, [*(SPLITS.get(part.casefold()) for part in file[:-1]), *named]), "")

    def pair(self, images: Sequence[File], masks: Sequence[File]) -> list[File | None]:
        """For each image, the mask of its name, or else of its name but for case and words such as `_mask`."""
        exact = {self._key(file): file for file in sorted(masks, key=lambda file: suffix(file[-1]) == ".png")}
        keys = [self._key(file) for file in images]
        taken = set(keys)
        loose = {(*k[:-1], fold(_MASK_AFFIX.sub("", k[-1]))): file for k, file in exact.items() if k not in taken}
        return [
            exact.get((*place, stem))
            or loose.get((*place, fold(stem)))
            or loose.get((*place, fold(_IMAGE_AFFIX.sub("", stem))))
            for *place, stem in keys
        ]

    def _around(self, file: File) -> list[Folder]:
        return [self.folders[file[:depth]] for depth in range(1, len(file)) if file[:depth] in self.folders]

    def _key(self, file: File) -> File:
        places = (self.folders.get(file[: depth + 1]) or part for depth, part in enumerate(file[:-1]))
        names = (place.split if isinstance(place, Folder) else place for place in places)
        return (*filter(None, names), os.path.splitext(file[-1])[0])


def _find_folders(files: Sequence[File]) -> dict[File, Folder]:
    """Such as `image` and `label`, `JPEGImages` and `SegmentationClass`, `imagesTr` and `labelsTr`."""
    siblings: dict[File, dict[str, re.Match[str]]] = defaultdict(dict)
    for path in {folder[: depth + 1] for folder in {file[:-1] for file in files} for depth in range(len(folder))}:
        if match := _FOLDER.fullmatch(path[-1].casefold()):
            siblings[path[:-1]][path[-1]] = match
    found: dict[File, Folder] = {}
    for parent, matches in siblings.items():
        folders = {
            name: Folder(bool(m["mask"]), _SPLITS.get(m["before"] or m["after"], "")) for name, m in matches.items()
        }
        # A bare `train` holds images only where a folder such as `train_masks` stands beside it.
        split_masks = any(folder.holds_masks and folder.split for folder in folders.values())
        folders = {n: each for n, each in folders.items() if matches[n]["image"] or each.holds_masks or split_masks}
        both = len({folder.holds_masks for folder in folders.values()}) == 2
        found |= {(*parent, name): folder for name, folder in folders.items() if both or name.casefold() in _CERTAIN}
    return found


def _masks_among_images(files: Sequence[File]) -> list[File]:
    """Only where about half of the files are named as the mask of another: `mask_1.jpg` may be a photo of a mask."""
    stems = {file: os.path.splitext(file[-1])[0] for file in files}
    named = {file: None for file, stem in stems.items() if _MASK_AFFIX.search(stem)}
    if len(named) < 0.4 * len(files):
        return []
    others = {(*file[:-1], _IMAGE_AFFIX.sub("", stem)) for file, stem in stems.items() if file not in named}
    paired = sum((*file[:-1], _MASK_AFFIX.sub("", stems[file])) in others for file in named)
    return list(named) if paired >= 0.9 * len(named) else []
