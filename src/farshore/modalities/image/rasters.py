"""Images that hold more than a viewer shows, at full depth: TIFF, DICOM, 16-bit PNG and arrays."""

import math
import os
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
from PIL import Image

from farshore.data.items import as_array
from farshore.data.limits import MAX_PIXELS
from farshore.errors import require
from farshore.modalities.image import dicom
from farshore.modalities.image.images import decode, open_bytes, opened, orientation

BYTES = "8-bit"
_MOST_VALUES = 4 * MAX_PIXELS
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_GDAL_NO_DATA = 42113
_USUAL_NO_DATA = (-9999, -32768)
_MOST_UNDECLARED_BANDS = 16


@dataclass(frozen=True)
class Raster:
    values: np.ndarray
    """(H, W, bands). The bands of each page follow those of the page before."""
    depth: str
    """As users call it: `8-bit`, `16-bit`, `floating-point`."""
    pages: int = 1
    no_data: float | None = None
    alpha: bool = False
    """Whether the first page's last band is transparency."""
    other_pages: int = 0
    """Pages of the file that are not in `values`, such as those of another size."""
    ordinary: bool = False
    """An array of grey or colour from 0 to 1 or to 255, which needs no scaling of its own."""
    unscaled: "Raster | None" = None
    """The bytes of an 8-bit DICOM file before its rescale, for a run that has no range to show its units in."""

    @property
    def bands(self) -> int:
        return self.values.shape[2]

    @property
    def shown(self) -> int:
        """How many of the first bands are read unless users choose."""
        return min(self.bands // self.pages - self.alpha, 3)

    def numbers(self, bands: list[int]) -> np.ndarray:
        """These bands, counted from 0, as floats with NaN where there is no data."""
        values = self.values[..., bands].astype(np.result_type(self.values.dtype, np.float32), copy=False)
        missing = ~(np.abs(values) < 1e30)
        for mark in (*_USUAL_NO_DATA, self.no_data):
            if mark is not None and abs(mark) < 1e30:
                missing |= values == mark
        if missing.all():
            raise ValueError("no pixel holds data")
        values[missing] = np.nan
        return values


def depth_of(dtype: np.dtype) -> str:
    return "floating-point" if dtype.kind == "f" else f"{'signed ' * (dtype == np.int8)}{8 * dtype.itemsize}-bit"


def opaque(dtype: np.dtype) -> float:
    return 1.0 if dtype.kind == "f" else np.iinfo(dtype).max


def is_transparency(band: np.ndarray) -> bool:
    """Whether most pixels are wholly opaque or wholly clear, which is not so for a measurement such as infrared."""
    top = 255 if band.dtype.kind != "u" and band.max() == 255 else opaque(band.dtype)
    return bool(np.mean((band == 0) | (band == top)) > 0.5)


def read_raster(value: Any, every_band: bool) -> Raster | None:
    """From a path, bytes, an image or an array. `None` for a picture that Pillow shows whole, unless `every_band`."""
    if isinstance(value, Image.Image):
        value.load()
        return _from_pillow(value, every_band, orientation(value))
    if not isinstance(value, str | bytes | os.PathLike):
        return _from_array(as_array(value))
    with open_bytes(value) as file:
        head = file.read(132)
        file.seek(0)
        if head[128:] == b"DICM":
            return _from_dicom(file)
        if head[:4] in _TIFF:
            return _from_tiff(file, value, every_band)
        if head.startswith(b"\x89PNG") and head[24:26] in (b"\x10\x02", b"\x10\x04", b"\x10\x06"):
            with opened(value) as image:
                turn = orientation(image)
            values = require("imagecodecs", "scientific").png_decode(file.read())
            return _with_alpha(Raster(_upright(values, turn), "16-bit"))
        if head.startswith(b"\xff\xd8") and not every_band:
            return None
    with opened(value) as image:
        return _from_pillow(image, every_band, orientation(image) if every_band or _is_deep(image) else 1)


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _from_pillow(image: Image.Image, every_band: bool, turn: int = 1) -> Raster | None:
    if _is_deep(image):
        values = np.asarray(image)
        if image.mode == "I" and image.format == "PPM":  # Pillow widens these from 16 bits.
            values = values.astype(np.uint16)
    elif every_band:
        kept = image.mode in ("L", "LA", "RGB", "RGBA")
        values = np.asarray(image if kept else image.convert("RGBA" if image.has_transparency_data else "RGB"))
    else:
        return None
    return _with_alpha(Raster(_upright(np.atleast_3d(values), turn), depth_of(values.dtype)))


def _from_array(array: np.ndarray) -> Raster:
    """(H, W), (H, W, C) or (C, H, W)."""
    if not array.size or array.ndim not in (2, 3):
        raise ValueError(f"an array of shape {array.shape} is no image")
    values = np.atleast_3d(array * np.uint8(255) if array.dtype == bool else array)
    first, _, last = values.shape
    if last not in (1, 3, 4) and (first in (1, 3, 4) or first < last):
        values = values.transpose(1, 2, 0)
    raster = _with_alpha(Raster(values, depth_of(values.dtype)))
    in_range = values.dtype == np.uint8 or (values.dtype != np.uint16 and values.min() >= 0 and values.max() <= 255)
    return replace(raster, ordinary=bool(in_range) and raster.bands in (1, 3 + raster.alpha))


def _from_tiff(file: IO[bytes], source: Any, every_band: bool) -> Raster | None:
    import tifffile

    # These microscopes' formats would join the pages of neighbouring files.
    with tifffile.TiffFile(file, is_ome=False, is_mmstack=False, is_ndtiff=False) as tiff:
        page: Any = tiff.pages.first
        series = [each for each in tiff.series if not each.keyframe.is_reduced] or tiff.series
        _check_size(page.imagelength * page.imagewidth, sum(each.size for each in series))
        measured = page.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.RGB)
        shallow, single = page.bitspersample <= 8 and page.sampleformat == 1, sum(map(len, series)) == 1
        colours = 3 if page.photometric == tifffile.PHOTOMETRIC.RGB else 1
        tagged_alpha = page.samplesperpixel == colours + 1 and any(page.extrasamples)
        no_data = _no_data(page.tags.valueof(_GDAL_NO_DATA))
        has_codec = page.compression in tifffile.TIFF.DECOMPRESSORS and page.predictor in tifffile.TIFF.UNPREDICTORS

        # Pillow knows palettes and colour spaces, and reads the commonest files without imagecodecs.
        if shallow and (not measured or (single and page.samplesperpixel == colours) or page.bitspersample < 8):
            return _from_pillow(decode(source), True) if every_band else None
        if single and tagged_alpha and shallow:
            raster = _from_pillow(decode(source), True)
            if raster and raster.alpha:
                return raster if every_band else None
        if not has_codec and page.samplesperpixel in (1, colours * shallow) and (single or not every_band):
            raster = _from_pillow(decode(source), every_band)
            return raster and replace(raster, no_data=no_data, other_pages=len(tiff.pages) - 1)
        if not has_codec:
            require("imagecodecs", "scientific")

        alike = [each for each in series if each.keyframe.shape == page.shape and each.dtype == page.dtype]
        stacks = [_bands_last(each.asarray(), each.axes) for each in alike]
        values = np.concatenate([stack for stack, _ in stacks], 2) if len(stacks) > 1 else stacks[0][0]
        if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and values.dtype.kind == "u":
            values = 2**page.bitspersample - 1 - values
        raster = Raster(
            _upright(values, page.tags.valueof("Orientation", 1)),
            depth_of(values.dtype),
            pages=sum(pages for _, pages in stacks),
            no_data=no_data,
            other_pages=sum(map(len, series)) - sum(map(len, alike)),
        )
        return _with_alpha(raster) if tagged_alpha else raster


def _bands_last(values: np.ndarray, axes: str) -> tuple[np.ndarray, int]:
    """(H, W, bands), and the number of pages."""
    if axes == "QYX" and values.shape[2] < min(*values.shape[:2], _MOST_UNDECLARED_BANDS + 1):
        return values, 1  # An (H, W, C) array that was written without saying which axis holds the bands.
    pages = math.prod(size for size, axis in zip(values.shape, axes, strict=True) if axis not in "YXSC")
    values = np.moveaxis(values, (axes.index("Y"), axes.index("X")), (0, 1))
    return values.reshape(*values.shape[:2], -1), pages


def _no_data(tag: Any) -> float | None:
    """GDAL's tag is text, which some programs leave empty."""
    try:
        return float(str(tag).replace(",", "."))
    except ValueError:
        return None


def _from_dicom(file: IO[bytes]) -> Raster:
    data = require("pydicom", "scientific").dcmread(file)
    if "Rows" not in data:
        raise ValueError("the DICOM file holds no image")
    frames, pixels = int(data.get("NumberOfFrames") or 1), data.Rows * data.Columns
    _check_size(pixels, frames * pixels * data.SamplesPerPixel)

    def raster(values: np.ndarray, depth: str) -> Raster:
        return Raster(np.moveaxis(values, 0, 2).reshape(data.Rows, data.Columns, -1), depth, pages=frames)

    stored = dicom.stored_values(data)
    values = dicom.scanner_values(stored, data)
    if stored.dtype != np.uint8:
        return raster(values, depth_of(stored.dtype))
    shown = dicom.shown_values(stored, data)
    plain = raster(shown, BYTES)
    # Rescaled bytes are in the same units as the deeper files of a scanner, and share their range.
    return plain if np.array_equal(values, shown) else replace(raster(values, "16-bit"), unscaled=plain)


def _check_size(pixels: int, values: int) -> None:
    if pixels > MAX_PIXELS:
        raise Image.DecompressionBombError
    if values > _MOST_VALUES:
        raise ValueError(f"its bands and pages are past the limit of {_MOST_VALUES:,} values")


def _with_alpha(raster: Raster) -> Raster:
    count = raster.bands // raster.pages
    return replace(raster, alpha=count in (2, 4) and is_transparency(raster.values[..., count - 1]))


def _upright(values: np.ndarray, turn: int) -> np.ndarray:
    """`turn` is an EXIF orientation."""
    values = values.swapaxes(0, 1) if turn in (5, 6, 7, 8) else values
    return values[:: -1 if turn in (3, 4, 7, 8) else 1, :: -1 if turn in (2, 3, 6, 7) else 1]
