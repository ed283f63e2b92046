"""Masks as people really have them: their values, and the folders that pair them with images."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageFilter
from tiny_vision import index_of

import farshore
from farshore.data.read import read_index
from farshore.errors import UsageError
from farshore.modalities.segmentation.layout import SegmentationLayout
from farshore.modalities.segmentation.mask_files import read_colours
from farshore.modalities.segmentation.modality import Segmentation
from farshore.modalities.segmentation.portfolio import CANDIDATES
from farshore.nn.classifier import IGNORE
from farshore.settings import Settings

RADIUS = np.hypot(*np.mgrid[-16:16, -16:16])
DISC = (RADIUS < 10).astype(np.uint8)
THREE = np.digitize(RADIUS, [5, 10])
GREYS = np.array([0, 128, 255], np.uint8)[THREE]


def write(folder, masks, ending=".png", exif=b"", **extras):
    folder.mkdir(exist_ok=True)
    Image.fromarray(DISC).save(folder / "image.jpg", exif=exif)
    paths = [folder / f"mask{number}{ending}" for number in range(len(masks))]
    for path, mask in zip(paths, masks, strict=True):
        (mask if isinstance(mask, Image.Image) else Image.fromarray(mask)).save(path)
    return index_of([folder / "image.jpg"] * len(masks), paths, **extras)


def decided(index, **options):
    modality = Segmentation(Settings(backbone="convnet", options={"segmentation": options}))
    modality.target.names = modality.find_classes(index)
    return modality


def read(modality, index):
    """The last mask's class numbers, and all warnings."""
    return modality.targets(index)[-1].numpy(), " ".join(modality.warnings(index))


@pytest.mark.parametrize(("value", "place"), [(254, (16, 16)), (1, (0, 0)), (37, (0, 0))])
def test_a_stray_value_leaves_255_the_foreground_and_its_file_is_named(tmp_path, value, place):
    stray = 255 * DISC
    stray[place] = value
    index = write(tmp_path, [255 * DISC, 255 * DISC, stray])
    modality = decided(index)
    target, warnings = read(modality, index)
    assert modality.target.names == ["background", "foreground"] and np.array_equal(target, DISC)
    assert "1 of 3 masks" in warnings and "mask2.png" in warnings and f"({value})" in warnings


def test_a_stray_class_is_named_and_a_thin_one_beside_255_is_kept(tmp_path):
    stray, thin = DISC.copy(), 255 * DISC
    stray[0, 0], thin[0, :2] = 7, 1
    (doubt,) = decided(index := write(tmp_path / "a", [DISC] * 11 + [stray])).decide_legend(index)
    assert "class 7" in doubt and "mask11.png" in doubt
    modality = decided(index := write(tmp_path / "b", [thin] * 3))
    assert modality.target.names == ["0", "1"] and "value 255, which is ignored" in read(modality, index)[1]


@pytest.mark.parametrize("ending", [".jpg", ".png"])
def test_smoothed_masks_are_thresholded_or_refused(tmp_path, ending):
    def smoothed(values):
        return Image.fromarray(values).filter(ImageFilter.GaussianBlur(0.7 * (ending == ".png")))

    index = write(tmp_path / "a", [smoothed(255 * DISC)], ending)
    modality = decided(index)
    target, warnings = read(modality, index)
    assert len(modality.target.names) == 2 and (target == DISC).mean() > 0.99 and "thresholded at 128" in warnings
    assert (read(decided(write(tmp_path / "b", [DISC])), index)[0] == DISC).mean() > 0.99
    with pytest.raises(UsageError, match="not plain black and white"):
        decided(write(tmp_path / "c", [smoothed(GREYS) if ending == ".png" else GREYS], ending))


def test_jpeg_masks_of_class_numbers_are_refused(tmp_path):
    with pytest.raises(UsageError, match=r"mask0\.jpg.*Save them as PNG"):
        decided(write(tmp_path, [DISC], ".jpg"))


def test_255_becomes_a_class_on_request_and_is_never_ignored_unsaid(tmp_path):
    index = write(tmp_path / "a", [GREYS])
    target, warnings = read(decided(index), index)
    assert np.array_equal(target, np.where(THREE == 2, IGNORE, THREE))
    assert "Most pixels are ignored" in warnings and "segmentation.ignore=none" in warnings
    small = write(tmp_path / "b", [GREYS[::-1].copy() ^ np.uint8(255)])
    assert "segmentation.ignore=none" in read(decided(small), small)[1]
    named = write(tmp_path / "a", [GREYS], classes=["cup", "disc", "eye"])
    for modality, data in (decided(index, ignore="none"), index), (decided(named), named):
        target, warnings = read(modality, data)
        assert np.array_equal(target, THREE) and not warnings
    assert decided(index, ignore=0).target.names == ["128", "255"]


@pytest.mark.parametrize("trained", [[1], [255], [1, 255]])
def test_objects_of_1_and_of_255_are_read_alike(tmp_path, trained):
    modality, said = decided(write(tmp_path / "a", [value * DISC for value in trained])), []
    for value in 1, 255:
        target, warnings = read(modality, write(tmp_path / f"{value}", [value * DISC]))
        assert np.array_equal(target, DISC)
        said.append(f"mark objects with {value}" in warnings)
    assert said == ([False, True] if trained == [1] else [True, False])


def test_255_beside_objects_of_1_stays_ignored(tmp_path):
    bordered = np.array([1, 255, 0], np.uint8)[THREE]
    target, _ = read(decided(write(tmp_path / "a", [DISC])), write(tmp_path / "b", [bordered]))
    assert np.array_equal(target, np.array([1, IGNORE, 0])[THREE])


def test_a_turned_image_and_a_changed_palette_are_named(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 3
    index = write(tmp_path / "a", [DISC], exif=exif)
    assert "EXIF" in read(decided(index), index)[1]
    Image.fromarray(DISC).save(tmp_path / "a" / "mask0.png", exif=exif)
    assert not read(decided(index), index)[1]
    masks = [Image.fromarray(DISC), Image.fromarray(1 - DISC)]
    masks[0].putpalette([0, 0, 0, 255, 0, 0])
    masks[1].putpalette([255, 0, 0, 0, 0, 0])
    assert "another palette" in read(decided(index := write(tmp_path / "b", masks)), index)[1]


def test_classes_that_no_mask_has_are_never_predicted(tmp_path):
    modality = decided(write(tmp_path, [2 * DISC], classes=["ground", "spare", "disc"]))
    (logits,) = modality.logits(lambda x: x * torch.tensor([1, 9, 2]).view(3, 1, 1), [torch.full((3, 4, 4), 255)])
    assert (logits.argmax(0) == 2).all()


def test_check_shows_mask_values_with_their_shares(tmp_path):
    index, layout = write(tmp_path, [GREYS]), SegmentationLayout()
    assert layout.describe(index, Settings())["mask values of d"] == "255 (ignored) 70.2%, 128 23%, 0 6.74%"
    (problem,) = layout.cautions(index, Settings())
    assert "Most pixels are ignored" in problem.what and "segmentation.ignore=none" in problem.fix


def tree(folder, *patterns):
    for pattern in patterns:
        for number in range(3):
            (path := folder / pattern.format(number)).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(DISC).save(path)
    return read_index(folder, Settings())


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("A/image/{}.png", "A/label/{}.png"),
        ("A/JPEGImages/{}.jpg", "A/SegmentationClass/{}.png"),
        ("imagesTr/case{}_0000.png", "labelsTr/case{}.png"),
        ("A/images/ISIC_{}.jpg", "A/masks/ISIC_{}_segmentation.png"),
        ("ISIC2018_Task1-2_Training_Input/{}.jpg", "ISIC2018_Task1_Training_GroundTruth/{}_segmentation.png"),
        ("A/img_dir/train/{}.jpg", "A/ann_dir/train/{}.png"),
        ("A/Images/img_{}.jpg", "A/Ground Truth/mask_{}.png"),
        ("A/train/{}.jpg", "A/train_masks/{}_mask.gif"),
        ("A/images/a{}_0000.png", "A/masks/a{}_0000_mask.png"),
        ("A/Original/{}.png", "A/Masks_png/{}.png"),
        ("A/{}_sat.jpg", "A/{}_mask.png"),
    ],
)
def test_usual_folders_and_names_are_paired(tmp_path, image, mask):
    index = tree(tmp_path, image, mask)
    assert index.modality == "segmentation" and not index.problems
    assert index.domains == ["A" if image.startswith("A/") else tmp_path.name]
    for column, pattern in ("source", image), ("mask", mask):
        assert index.inputs[column].tolist() == [str(tmp_path / pattern.format(number)) for number in range(3)]


@pytest.mark.parametrize(
    "patterns",
    [("A/mask/{}.png", "A/no_mask/{}.png"), ("A/image/a{}.png", "A/label/b{}.png"), ("A/x/mask_{}.png", "A/y/{}.png")],
)
def test_classes_that_are_only_named_like_masks_stay_classes(tmp_path, patterns):
    assert tree(tmp_path, *patterns).modality == "image"


def annotate(folder, pattern):
    for number in range(3):
        (path := folder / pattern.format(number)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("0 0.5 0.5 0.2 0.3\n1 0.2 0.2 0.1 0.1\n")


@pytest.mark.parametrize(
    ("image", "annotation"),
    [
        ("images/train/{}.jpg", "labels/train/{}.txt"),
        ("train/images/{}.jpg", "train/labels/{}.txt"),
        ("A/images/{}.png", "A/masks/{}_mask.npy"),
        ("JPEGImages/{}.jpg", "Annotations/{}.xml"),
    ],
)
def test_boxes_and_arrays_in_the_place_of_masks_are_refused(tmp_path, image, annotation):
    annotate(tmp_path, annotation)
    with pytest.raises(UsageError, match=f"as {image.format(0)} is in {annotation.format(0)}"):
        tree(tmp_path, image)


def test_annotations_beside_class_folders_or_beside_masks_are_only_counted(tmp_path):
    for name, annotation in ("classes", "Annotations/cat/{}.xml"), ("masks", "Annotations/{}.xml"):
        annotate(tmp_path / name, annotation)
    classes = tree(tmp_path / "classes", "Images/cat/{}.jpg", "Images/dog/{}.jpg")
    masks = tree(tmp_path / "masks", "JPEGImages/{}.jpg", "SegmentationClass/{}.png")
    assert (classes.modality, masks.modality) == ("image", "segmentation")
    assert all(".xml (3)" in index.problems[0].what for index in (classes, masks))


def test_what_voc_and_nnunet_hold_beside_the_pairs_is_used_or_named(tmp_path):
    voc = tree(
        tmp_path / "voc",
        "JPEGImages/{}.jpg",
        "JPEGImages/x{}.jpg",
        "SegmentationClass/{}.png",
        "SegmentationObject/{}.png",
    )
    assert len(voc) == 3 and "3 images have no mask" in voc.problems[0].what and "(6)" in voc.problems[1].what
    (tmp_path / "n").mkdir()
    (tmp_path / "n" / "dataset.json").write_text(json.dumps({"labels": {"road": 1, "background": 0}}))
    index = tree(
        tmp_path / "n", "imagesTr/c{}_0000.png", "imagesTr/c{}_0001.png", "labelsTr/c{}.png", "imagesTs/d{}_0000.png"
    )
    assert index.extras["classes"] == ["background", "road"] and index.has_label.sum() == 6
    assert len(index.problems) == 3 and all("further channel" in problem.fix for problem in index.problems)


def test_a_run_and_its_export_read_deep_bands_alike_and_rule_out_unseen_classes(tmp_path, monkeypatch):
    """The small network, trained on one band of five, with the image's standardization inside the graph."""
    random, data = np.random.default_rng(0), tmp_path / "data"
    for part in "images", "masks":
        (data / part).mkdir(parents=True)
    (data / "classes.txt").write_text("ground\nspare\nline\n")
    for number in range(6):
        mask, bands = np.zeros((27, 21), np.uint8), random.integers(1000, 1200, (27, 21, 5), np.uint16)
        mask[:, 3 + 3 * number] = 2
        bands[..., 4] += 500 * mask.astype(np.uint16)
        tifffile.imwrite(data / "images" / f"{number}.tif", bands, photometric="minisblack", planarconfig="contig")
        Image.fromarray(mask).save(data / "masks" / f"{number}.png")
    options = dict(CANDIDATES[0].settings, backbone="convnet", image_size=16, epochs=40, bands=5, report=False)
    run = farshore.train(data, out=tmp_path / "run", set=options)
    (predicted,) = run.predict(data / "images" / "5.tif").masks
    assert predicted[:, 18].min() == 2 and (predicted == mask).mean() > 0.9
    assert "spare" not in run.metrics["validation_details"]["iou"]
    example = run.export(tmp_path / "model.onnx")["example"]
    assert "import read_" not in Path(example).read_text()
    monkeypatch.setattr("sys.argv", [example, str(data / "images" / "5.tif"), str(tmp_path / "mask.png")])
    runpy.run_path(example, run_name="__main__")
    assert (np.asarray(Image.open(tmp_path / "mask.png")) == predicted).mean() > 0.995


@pytest.mark.parametrize(
    "text",
    [
        "128 64 0\t\tdirt road\n0 0 255 sky\n",
        "# colours\n128,64,0,dirt road\n\n0,0,255,sky\n",
        'name;r;g;b\r\n"dirt road";128;64;0\r\nsky;0;0;255\r\n;;;\r\n',
    ],
)
def test_a_colour_table_as_people_save_it(text, tmp_path):
    (tmp_path / "colours.txt").write_bytes(text.encode("utf-16"))
    assert read_colours(str(tmp_path / "colours.txt")) == {0x804000: "dirt road", 0x0000FF: "sky"}
