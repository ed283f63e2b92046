"""Depth, range, bands and no-data: decided on the training images, and applied alike to all later ones."""

from dataclasses import asdict, replace
from functools import cache

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image as Picture
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import encapsulate
from pydicom.uid import SecondaryCaptureImageStorage
from tiny_vision import index_of

from farshore import targets
from farshore.errors import UsageError
from farshore.inference.export.linking import link
from farshore.modalities import example as shared
from farshore.modalities.image import example
from farshore.modalities.image.layout import ImageLayout
from farshore.modalities.image.modality import Image
from farshore.modalities.image.rasters import read_raster
from farshore.modalities.image.reader import ImageReader
from farshore.modalities.image.shifts import changed
from farshore.settings import Settings

RAMP = np.tile(np.array([0, 1, 2, 3]), (4, 1))


def png(path, values):
    path = path.with_suffix(".png")
    path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(values)))
    return path


def tiff(path, values, **options):
    tifffile.imwrite(path.with_suffix(".tif"), values, **options)
    return path.with_suffix(".tif")


def dicom(path, values, photometric="MONOCHROME2", **tags):
    data = Dataset()
    data.SOPClassUID = SecondaryCaptureImageStorage
    data.set_pixel_data(values, photometric, 12 if values.itemsize == 2 else 8)
    data.update(tags)
    data.save_as(path.with_suffix(".dcm"), enforce_file_format=True)
    return path.with_suffix(".dcm")


def fitted(paths, **settings):
    """Five times each, so that the range is exactly theirs."""
    image = Image(Settings(backbone="convnet", image_size=8, **settings))
    image.fit(index_of(list(paths) * 5))
    return image


@cache
def script():
    names = {"__name__": "script", "__file__": "script.py"}
    exec(link(example, {shared.answer: targets.find("class").answer}, {}), names)
    return names


def pixels(image, path):
    """As the run reads them, which must be as the exported example does."""
    found = np.asarray(image.reader.read(path))
    np.testing.assert_array_equal(script()["read"](str(path), {"reader": asdict(image.reader), "side": 0})[0], found)
    return found


def warnings(image, *paths):
    return " ".join(image.warnings(index_of(paths)))


@pytest.mark.parametrize("write", [png, tiff, dicom])
def test_deep_grey_has_one_range_which_the_run_keeps(tmp_path, write):
    dim, bright = (write(tmp_path / f"{low}", (low + 170 * RAMP).astype(np.uint16)) for low in (300, 2340))
    image = fitted([dim, bright])
    image.save(tmp_path)
    again = Image(image.settings)
    again.restore(tmp_path)
    assert pixels(again, dim)[0, :, 0].tolist() == [0, 17, 34, 51]
    assert pixels(again, bright)[0, :, 0].tolist() == [204, 221, 238, 255]
    assert again.fingerprint() == image.fingerprint() != fitted([dim]).fingerprint()
    assert not warnings(again, dim, bright)
    for far in 16 * (300 + 170 * RAMP), RAMP:
        other = (
            write(tmp_path / "far", far.astype(np.uint16))
            if write is not dicom
            else png(tmp_path / "far", far.astype("u2"))
        )
        assert "1 of 2 images, such as far." in (found := warnings(again, dim, other)) and "300 to 2850" in found
    assert "are 8-bit, where the training images are mostly 16-bit" in warnings(
        again, png(tmp_path / "8", RAMP.astype("u1"))
    )


def test_a_run_stored_without_a_range_stretches_each_image_as_it_did(tmp_path):
    deep = png(tmp_path / "a", (300 + 170 * RAMP).astype(np.uint16))
    image = fitted([deep, png(tmp_path / "b", (4000 + RAMP).astype(np.uint16))])
    image.save(tmp_path)
    (tmp_path / "images.json").unlink()
    image.restore(tmp_path)
    assert pixels(image, deep)[0, :, 0].tolist() == [0, 85, 170, 255]
    assert "stored without a range" in warnings(image, deep)


def test_ordinary_images_keep_their_pixels_and_their_fingerprint(tmp_path):
    colours = np.random.default_rng(0).integers(0, 256, (4, 4, 3), np.uint8)
    cut_out = np.dstack([colours, 255 * (RAMP > 0).astype(np.uint8)])
    paths = [png(tmp_path / "a", colours), tiff(tmp_path / "b", colours, compression="lzw")]
    clear = [png(tmp_path / "c", cut_out), tiff(tmp_path / "d", cut_out, extrasamples=["unassalpha"])]
    image = fitted(paths + clear)
    assert image.fingerprint()[:2] == ["image", 8] and len(image.fingerprint()) == 3
    assert all(np.array_equal(pixels(image, path), colours) for path in paths)
    assert all(np.array_equal(pixels(image, path), np.where(RAMP[..., None], colours, 255)) for path in clear)
    assert not warnings(image, *paths, *clear)
    colours = np.tile(colours, (2, 2, 1))
    tensor = torch.from_numpy(colours).permute(2, 0, 1) / 255
    assert np.array_equal(image.reader.read(tensor), colours)
    assert image.reader.fitted([image.reader.sample(tensor)]).ordinary


@pytest.mark.parametrize("write", [png, tiff])
def test_deep_colour_is_read_at_full_depth(tmp_path, write):
    colours = np.dstack([85 * RAMP, 20 * RAMP, 255 - 85 * RAMP])
    deep, plain = write(tmp_path / "12", (16 * colours).astype("u2")), png(tmp_path / "8", colours.astype("u1"))
    assert np.array_equal(pixels(fitted([deep]), deep), colours)
    np.testing.assert_allclose(pixels(fitted([plain]), deep), colours, atol=1)
    assert "are 16-bit, where the training images are mostly 8-bit" in warnings(fitted([plain]), deep)


@pytest.mark.parametrize(("mark", "declared"), [(-9999, False), (np.nan, False), (-3.4e38, False), (77, True)])
def test_no_data_is_left_out(tmp_path, mark, declared):
    values = (0.1 + 0.2 * RAMP).astype(np.float32)
    whole = tiff(tmp_path / "whole", values)
    values[1, 1:] = mark
    holed = tiff(tmp_path / "holed", values, extratags=[(42113, "s", 0, str(mark))] * declared)
    for image in fitted([whole]), fitted([holed]):
        assert pixels(image, holed)[:2, :, 0].tolist() == [[0, 85, 170, 255], [0] * 4]
        assert "no-data" in warnings(image, holed) and not warnings(image, whole)


@pytest.mark.parametrize("place", [(3, 3), slice(20)])
def test_a_hot_pixel_or_undeclared_no_data_does_not_flatten_the_range(tmp_path, place):
    values = np.random.default_rng(0).integers(100, 200, (64, 64), np.uint16)
    values[place] = 65535
    reader = fitted([png(tmp_path / "a", values)]).reader
    assert reader.low[0] == 100 and 199 < reader.high[0] < 300


@pytest.mark.parametrize(
    ("axis", "options", "by_default"),
    [
        (2, {"planarconfig": "contig"}, [0, 1, 2]),
        (0, {"planarconfig": "separate", "compression": "zstd"}, [0, 1, 2]),
        (2, {}, [0, 1, 2]),
        (0, {"metadata": None}, [0, 0, 0]),
    ],
)
def test_bands_and_pages_are_chosen_or_named(tmp_path, axis, options, by_default):
    bands = np.random.default_rng(0).integers(0, 256, (16, 16, 13), np.uint8)
    path = tiff(tmp_path / "a", np.moveaxis(bands, 2, axis), photometric="minisblack", **options)
    assert np.array_equal(pixels(fitted([path]), path), bands[..., by_default])
    assert "have 13 bands" in (found := warnings(fitted([path]), path)) and "--bands" in found
    chosen = fitted([path], bands="13,4,2")
    assert np.array_equal(pixels(chosen, path), bands[..., [12, 3, 1]]) and not warnings(chosen, path)
    assert chosen.fingerprint() != fitted([path]).fingerprint()
    (problem,) = chosen.check(index_of([path, png(tmp_path / "rgb", bands[..., :3])]))
    assert problem.where == "rgb.png" and "asks for band 13, and it has 3" in problem.what
    shifted = changed(lambda x, _: x)(chosen.plain(index_of([path])), np.random.default_rng(0))
    assert torch.equal(chosen.decode(shifted), chosen.decode(index_of([path])))


def test_bands_are_checked_and_cannot_change_after_training(tmp_path):
    path = png(tmp_path / "a", np.zeros((4, 4, 3), np.uint8))
    for bands in "0,1", "1,2,3,4", "red":
        with pytest.raises(UsageError, match="one to three numbers"):
            fitted([path], bands=bands)
    (warning,) = fitted([path]).warnings(ImageLayout().expand(index_of([path]), Settings(bands="3,2,1")))
    assert "--bands has no effect" in warning


def test_infrared_is_not_taken_for_alpha(tmp_path):
    bands = np.random.default_rng(0).integers(1, 60, (4, 4, 4), np.uint8)
    bands[0, 0, 3] = 255
    tagged, washed = tiff(tmp_path / "a", bands, extrasamples=["unassalpha"]), png(tmp_path / "b", bands)
    image = fitted([tagged])
    assert np.array_equal(pixels(image, tagged), bands[..., :3]) and "have 4 bands" in warnings(image, tagged)
    assert "hardly an opaque pixel" in warnings(image, washed)
    for path in tagged, washed:
        assert np.array_equal(pixels(fitted([path], bands="4,1,2"), path), bands[..., [3, 0, 1]])


def test_further_frames_and_pages_of_another_size_are_named(tmp_path):
    frames = [Picture.new("L", (side, side), 9 * side) for side in (4, 6)]
    for name in "a.gif", "a.tif":
        frames[0].save(tmp_path / name, save_all=True, append_images=frames[1:])
        assert "further frames or pages" in warnings(fitted([tmp_path / name]), tmp_path / name)


def test_overviews_are_no_pages_and_pages_written_one_by_one_are_bands(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as overviews, tifffile.TiffWriter(tmp_path / "b.tif") as pages:
        for step in 1, 2:
            overviews.write(RAMP[::step, ::step].astype(np.uint8), subfiletype=step - 1, metadata=None)
            pages.write((step * RAMP).astype(np.uint8))
    assert not warnings(fitted([tmp_path / "a.tif"]), tmp_path / "a.tif")
    assert np.array_equal(pixels(fitted([tmp_path / "b.tif"], bands="2"), tmp_path / "b.tif")[..., 0], 2 * RAMP)


def test_dicom_is_read_in_the_scanners_units_and_tiff_upright(tmp_path):
    stored = (1000 + 100 * RAMP).astype(np.uint16)
    plain = dicom(tmp_path / "a", stored, RescaleSlope=1, RescaleIntercept=-1000)
    rescaled = dicom(tmp_path / "b", stored // 2 - 500, RescaleSlope=2, RescaleIntercept=0)
    negative = dicom(tmp_path / "c", 4095 - stored, "MONOCHROME1", RescaleSlope=1, RescaleIntercept=-1000)
    image = fitted([plain])
    assert image.reader.scaling() == "0 to 300"
    assert all(np.array_equal(pixels(image, path)[..., 0], 85 * RAMP) for path in (plain, rescaled, negative))
    values = np.arange(0, 300, 50, np.uint16).reshape(2, 3)
    for turn in range(1, 9):
        tag = [(274, "H", 1, turn)]
        deep, flat = (
            tiff(tmp_path / "d", values, extratags=tag),
            tiff(tmp_path / "e", (values * 0.85).round().astype("u1"), extratags=tag),
        )
        np.testing.assert_allclose(pixels(image, deep), pixels(image, flat), atol=1)


def test_check_shows_ranges_and_bands(tmp_path):
    paths = [png(tmp_path / "a", (300 + RAMP).astype("u2")), tiff(tmp_path / "b", np.ones((8, 8, 5), "f4"))]
    index, settings = index_of(paths), Settings(labeled="a")
    index = replace(index, meta=index.meta.assign(domain=["a", "b"]))
    lines = ImageLayout().describe(index, settings)
    assert (
        "300 to 303" in lines["every image"] and "floating-point, 5 bands; values from 1 to 1" in lines["images of b"]
    )
    assert [problem.where for problem in ImageLayout().cautions(index, settings)] == ["b"] * 3


@pytest.mark.parametrize("seed", range(4))
def test_a_sample_is_read_alike_whatever_its_neighbours(tmp_path, seed):
    random = np.random.default_rng(seed)

    def any_image(name):
        dtype, top = [("u1", 255), ("u2", 4095), ("u2", 65535), ("f4", 2)][random.integers(4)]
        shape = *random.integers(6, 12, 2), random.choice([1, 3, 5])
        return tiff(
            tmp_path / name,
            (random.random(shape) * top * random.random()).astype(dtype).squeeze(),
            photometric="minisblack",
        )

    image = fitted([any_image(f"train{n}") for n in range(seed + 1)])
    index = index_of([any_image(f"new{n}") for n in range(8)])
    alone = torch.cat([image.decode(index.take([row])) for row in range(8)])
    for rows in np.arange(8), random.permutation(8)[:5]:
        image.warnings(index.take(rows))
        assert torch.equal(image.decode(index.take(rows)), alone[rows])


def rescale_group(slope, intercept):
    group, item = Dataset(), Dataset()
    item.RescaleSlope, item.RescaleIntercept = slope, intercept
    group.PixelValueTransformationSequence = [item]
    return group


def test_enhanced_and_8_bit_dicom_are_read_in_the_scanners_units(tmp_path):
    units, stored = 100 * RAMP - 1000, (100 * RAMP + 24).astype(np.uint16)
    shared = dicom(tmp_path / "a", stored, SharedFunctionalGroupsSequence=[rescale_group(1, -1024)])
    groups = [rescale_group(1, -1024), rescale_group(2, -1024)]
    each = dicom(tmp_path / "b", np.stack([stored, stored // 2]), PerFrameFunctionalGroupsSequence=groups)
    small = dicom(tmp_path / "c", (50 * RAMP).astype(np.uint8), RescaleSlope=2, RescaleIntercept=-1000)
    image = fitted([shared])
    for path in (shared, each, small):
        assert (read_raster(path, False).values == units[..., None]).all()
        assert np.array_equal(np.asarray(image.reader.read(path))[..., 0], 85 * RAMP)
    assert not warnings(image, small) and fitted([small]).reader.scaling() == "-1000 to -700"
    assert np.array_equal(np.asarray(ImageReader().read(small))[..., 0], 50 * RAMP), "A run without a range."


@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless])
def test_dicom_in_lossless_jpeg(syntax, depth, tmp_path):
    values = np.random.default_rng(0).integers(0, 256 if depth == np.uint8 else 4096, (32, 32)).astype(depth)
    data = dcmread(path := dicom(tmp_path / "a", values))
    if syntax == uid.JPEGLSLossless:
        frame = imagecodecs.jpegls_encode(values)
    else:
        frame = imagecodecs.jpeg8_encode(values, lossless=True, predictor=1, bitspersample=data.BitsStored)
    data.PixelData, data.file_meta.TransferSyntaxUID = encapsulate([frame]), syntax
    data["PixelData"].is_undefined_length = True
    data.save_as(path)
    assert np.array_equal(read_raster(path, False).values[..., 0], values)


@pytest.mark.parametrize("tag", ["", " ", "None", "nan"])
def test_a_no_data_tag_without_a_number_marks_nothing(tag, tmp_path):
    path = tiff(tmp_path / "a", (100 * RAMP).astype(np.uint16), extratags=[(42113, "s", 0, tag)])
    assert np.array_equal(read_raster(path, False).numbers([0])[..., 0], 100 * RAMP)


@pytest.mark.parametrize("count", [1, 4, 5, 30])
def test_the_range_covers_the_images_and_ends_on_none_of_their_values(count):
    generator = np.random.default_rng(count)
    images = [generator.normal(3000, 200, (8, 8)).astype(np.float32) for _ in range(count)]
    reader = ImageReader().fitted(map(ImageReader().sample, images))
    least, greatest, (low, high) = np.min(images), np.max(images), (reader.low[0], reader.high[0])
    assert low < least and greatest < high and high - low < 2 * (greatest - least)
