"""Segmentation sets: images paired with masks, in folders of one's own, GTA5's or Cityscapes'."""

import os
import re
from collections.abc import Collection

from PIL import Image

from farshore.data.folders import are_splits, read_class_list
from farshore.data.index import Index, Problem
from farshore.data.names import fold
from farshore.data.parts import SPLITS, suffix
from farshore.data.registry import layout_of
from farshore.data.tree import File, Tree
from farshore.errors import listing

CITYSCAPES_CLASSES = (
    *("road", "sidewalk", "building", "wall", "fence", "pole", "traffic light", "traffic sign", "vegetation"),
    *("terrain", "sky", "person", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle"),
)
_IMAGE_FOLDERS = {"images", "leftimg8bit"}
_MASK_FOLDERS = {"masks", "labels", "gtfine"}
_ENDING = re.compile(r"(_leftImg8bit|_gtFine_labelIds|[-_.](mask|label|seg|gt))$", re.IGNORECASE)


def _inside(file: File, folders: Collection[str]) -> bool:
    return any(part.casefold() in folders for part in file[:-1])


def is_mask(file: File) -> bool:
    return _inside(file, _MASK_FOLDERS)


def has_masks(tree: Tree) -> bool:
    """Whether some folder of images has a folder of masks beside it."""
    places: dict[bool, set[File]] = {False: set(), True: set()}
    for folder in {file[:-1] for file in tree.files}:
        for depth, part in enumerate(folder):
            if part.casefold() in _IMAGE_FOLDERS | _MASK_FOLDERS:
                places[part.casefold() in _MASK_FOLDERS].add(folder[:depth])
    return bool(places[False] & places[True])


def is_one_domain(tree: Tree, named: Collection[str]) -> bool:
    folders = {name.casefold() for name in tree.folders()}
    if folders & {name.casefold() for name in named}:
        return False
    return not folders or bool(folders & _IMAGE_FOLDERS) or are_splits(folders)


def _is_gta5(tree: Tree, masks: list[File]) -> bool:
    """GTA5 keeps numbered palette images in `labels`; they give id 7, the road, Cityscapes' purple."""
    for file in masks[:5]:
        try:
            with Image.open(tree.path(file)) as image:
                if file[0].casefold() == "labels" and image.mode == "P":
                    purple = (image.getpalette() or [])[21:24] == [128, 64, 128]
                    numbered = bool(re.fullmatch(r"\d{5}\.png", file[-1]))
                    return purple or (numbered and any(image.histogram()[7:35]))
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
            continue
    return False


def _pairing(file: File, loosely: bool) -> File:
    stem = os.path.splitext(file[-1])[0]
    folders = (part for part in file[:-1] if part.casefold() not in _IMAGE_FOLDERS | _MASK_FOLDERS)
    return (*folders, fold(_ENDING.sub("", stem)) if loosely else stem)


def _split(file: File) -> str:
    return next((SPLITS[part.casefold()] for part in file[:-1] if part.casefold() in SPLITS), "")


def read_pairs(tree: Tree, domain: str, place: str, listed: list[str] | None, unlabeled: bool) -> Index:
    """One domain. `listed` are the classes that the folder above it names."""
    classes = read_class_list(tree.root) or listed
    images = [file for file in tree.files if not is_mask(file)]
    images = [file for file in images if _inside(file, _IMAGE_FOLDERS)] or images
    masks = [file for file in tree.files if is_mask(file)]
    pattern, ids = "images and masks" if masks else "images", ""
    if any(_inside(file, {"leftimg8bit"}) for file in images):
        # The masks of Cityscapes' test split are blank, and its train_extra has none.
        images = [file for file in images if _split(file) in ("train", "validation")] or images
        masks = [file for file in masks if file[-1].endswith("_labelIds.png") and _split(file) != "test"]
        pattern, ids = "leftImg8bit and gtFine (Cityscapes)", "cityscapes"
    elif classes in (None, list(CITYSCAPES_CLASSES)) and _is_gta5(tree, masks):
        pattern, ids = "images and labels (GTA5, with Cityscapes ids)", "cityscapes"
    classes = list(CITYSCAPES_CLASSES) if ids else classes
    masks.sort(key=lambda file: suffix(file[-1]) == ".png")
    exact, loose = ({_pairing(file, loosely): file for file in masks} for loosely in (False, True))
    taken = {_pairing(file, False) for file in images}
    loose = {key: file for key, file in loose.items() if _pairing(file, False) not in taken}
    paired = [exact.get(_pairing(file, False)) or loose.get(_pairing(file, True)) for file in images]
    splits = [_split(file) for file in images]
    annotated = set() if unlabeled else {_split(file) for file in masks}
    problems = [
        Problem(tree.name(file), "The image has no mask.", "Add a mask of the same name, or remove it.", fatal=True)
        for file, mask, split in zip(images, paired, splits, strict=True)
        if mask is None and split in annotated
    ]
    if not unlabeled and (spare := sorted(set(masks) - set(paired))):
        what = f"Masks without an image: {listing(map(tree.name, spare), 3)}."
        problems.append(Problem(domain, what, "Add images of the same names, or remove them."))
    inputs = {
        "source": [tree.path(file) for file in images],
        "mask": [tree.path(mask) if mask else "" for mask in paired],
        "mask_ids": ids,
    }
    return layout_of("segmentation").build(
        inputs,
        place + pattern,
        problems,
        {"classes": classes} if classes and not unlabeled else {},
        name=[tree.name(file) for file in images],
        domain=domain,
        label=["mask" if mask or split in annotated else "" for mask, split in zip(paired, splits, strict=True)],
        split=splits,
    )
