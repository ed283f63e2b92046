"""Segmentation sets: images with masks in folders of one's own, or as public benchmarks and tools lay them out."""

import re
from collections.abc import Collection

from PIL import Image

from farshore.data.folders import are_splits
from farshore.data.index import Index, Problem
from farshore.data.parts import SPLITS
from farshore.data.registry import layout_of
from farshore.data.tree import File, Tree
from farshore.errors import UsageError, listing
from farshore.files import read_json
from farshore.modalities.segmentation.pairing import Pairing

CITYSCAPES_CLASSES = (
    *("road", "sidewalk", "building", "wall", "fence", "pole", "traffic light", "traffic sign", "vegetation"),
    *("terrain", "sky", "person", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle"),
)
_OTHER_ANNOTATIONS = (".txt", ".xml", ".json", ".npy", ".npz", ".mat", ".nii")
_FURTHER_CHANNEL = re.compile(r".+_000[1-9]\.\w+")


def _inside(file: File, folder: str) -> bool:
    return any(part.casefold() == folder for part in file[:-1])


def has_masks(tree: Tree) -> bool:
    return Pairing(tree.files).found


def refuse_other_annotations(images: Tree, tree: Tree) -> None:
    """Boxes, polygons or arrays in the place of masks, as YOLO has them, would pass for point clouds or for a class."""
    if not images.files or not (others := set(tree.with_suffixes(_OTHER_ANNOTATIONS).files)):
        return
    pairing = Pairing([*images.files, *others])
    pictures = [file for file in pairing.images if file not in others]
    paired = pairing.pair(pictures, [file for file in pairing.masks if file in others])
    found = [
        (image, annotation)
        for image, annotation in zip(pictures, paired, strict=True)
        if annotation and image[: -2 if len(image) > 2 and image[-2].casefold() in SPLITS else -1] in pairing.folders
    ]
    if 2 * len(found) > len(pictures):
        image, annotation = map(tree.name, found[0])
        raise UsageError(
            f"The images are annotated in files that farshore does not read, as {image} is in {annotation}. "
            "For segmentation, save each annotation as a PNG mask of class numbers. To classify whole images, sort "
            "them into class folders or list them in a table. If those files are the samples, give --modality."
        )


def is_one_domain(tree: Tree, named: Collection[str]) -> bool:
    folders = {name.casefold() for name in tree.folders()}
    if folders & {name.casefold() for name in named}:
        return False
    at_top = any(len(path) == 1 and not each.holds_masks for path, each in Pairing(tree.files).folders.items())
    return not folders or at_top or are_splits(folders)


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


def _nnunet_classes(tree: Tree) -> list[str] | None:
    """The `labels` of nnU-Net's dataset.json, where they number the classes from 0."""
    path = tree.root / "dataset.json"
    described = read_json(path) if path.is_file() and (tree.root / "labelsTr").is_dir() else None
    labels = described.get("labels") if isinstance(described, dict) else None
    if not isinstance(labels, dict):
        return None
    names = {str(value): name for name, value in labels.items()}
    return [names[str(n)] for n in range(len(labels))] if names.keys() == set(map(str, range(len(labels)))) else None


def _no_mask(name: str) -> Problem:
    if _FURTHER_CHANNEL.fullmatch(name):
        fix = "If it is a further channel, as in nnU-Net, join the channels of each case in one TIFF file."
    else:
        fix = "Add a mask of the same name, or remove it."
    return Problem(name, "The image has no mask.", fix, fatal=True)


def read_pairs(tree: Tree, domain: str, place: str, listed: list[str] | None, unlabeled: bool) -> Index:
    """One domain. `listed` are the classes that the folder above it names."""
    classes = listed or _nnunet_classes(tree)
    pairing = Pairing(tree.files)
    images, masks, problems = pairing.images, pairing.masks, []
    pattern, ids = "images and masks" if masks else "images", ""
    if any(_inside(file, "leftimg8bit") for file in images):
        # The masks of Cityscapes' test split are blank, and its train_extra has none.
        images = [file for file in images if pairing.split(file) in ("train", "validation")] or images
        masks = [file for file in masks if file[-1].endswith("_labelIds.png") and pairing.split(file) != "test"]
        pattern, ids = "leftImg8bit and gtFine (Cityscapes)", "cityscapes"
    elif classes in (None, list(CITYSCAPES_CLASSES)) and _is_gta5(tree, masks):
        pattern, ids = "images and labels (GTA5, with Cityscapes ids)", "cityscapes"
    classes = list(CITYSCAPES_CLASSES) if ids else classes
    paired = pairing.pair(images, masks)
    if not unlabeled and not all(paired) and any(_inside(file, "segmentationclass") for file in masks):
        what = f"{paired.count(None):,} images have no mask, as is usual in VOC, and are left out."
        problems.append(Problem(domain, what, "To train on them too, move them to an unlabeled domain."))
        images = [file for file, mask in zip(images, paired, strict=True) if mask]
        paired = [mask for mask in paired if mask]
    splits = [pairing.split(file) for file in images]
    annotated = set() if unlabeled else {pairing.split(file) for file in masks}
    problems += [
        _no_mask(tree.name(file))
        for file, mask, split in zip(images, paired, splits, strict=True)
        if mask is None and split in annotated
    ]
    if not unlabeled and (spare := sorted(set(masks) - set(paired))):
        what = f"Masks without an image of their own: {listing(map(tree.name, spare), 3)}."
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
