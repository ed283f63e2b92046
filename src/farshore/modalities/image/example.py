"""Classifies images. Arguments: image files.

Needs onnxruntime, numpy and pillow; for scientific images also tifffile, imagecodecs or pydicom.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

from farshore.modalities.example import answer

MODEL = Path(__file__).with_name("model.onnx")


def read_bands(path: str) -> tuple[np.ndarray, int] | None:
    """(H, W, bands) with NaN for no data, and how many are on the first page. `None` for a file that Pillow reads."""
    with open(path, "rb") as file:
        head = file.read(132)
    if head[128:] == b"DICM":
        import pydicom

        data = pydicom.dcmread(path)
        values = stored = data.pixel_array
        if data.PhotometricInterpretation == "MONOCHROME1":
            values = (-1 if data.PixelRepresentation else 2**data.BitsStored - 1) - stored
        if stored.dtype != np.uint8:
            padding = stored == data.get("PixelPaddingValue")
            values = np.where(padding, np.nan, pydicom.pixels.apply_modality_lut(values, data))
        return np.dstack(list(values.reshape(-1, data.Rows, data.Columns, data.SamplesPerPixel))), data.SamplesPerPixel
    if head.startswith(b"\x89PNG") and head[24] == 16 and head[25]:
        import imagecodecs

        values = imagecodecs.png_decode(Path(path).read_bytes())
        return values, 3 if head[25] & 2 else 1
    if head[:2] not in (b"II", b"MM"):
        return None
    import tifffile

    with tifffile.TiffFile(path, is_ome=False, is_mmstack=False, is_ndtiff=False) as tiff:
        page, axes = tiff.series[0].keyframe, tiff.series[0].axes
        plain = page.dtype == np.uint8 and not page.extrasamples and len(tiff.pages) == 1
        if plain or page.photometric not in (1, 2) or page.bitspersample < 8:
            return None
        alike = [each for each in tiff.series if each.shape == tiff.series[0].shape]
        values, axes = np.stack([each.asarray() for each in alike]), f"I{axes}"
        turn = page.tags.valueof("Orientation", 1)
        if values.dtype != np.uint8 and (no_data := page.tags.valueof("GDAL_NODATA")) is not None:
            values = np.where(values == float(no_data), np.nan, values)
    if axes == "IQYX" and values.shape[3] < min(*values.shape[1:3], 17):
        axes = "IYXS"
    on_page = np.prod([size for size, axis in zip(values.shape, axes, strict=True) if axis in "SC"], dtype=int)
    values = np.moveaxis(values, (axes.index("Y"), axes.index("X")), (1, 0) if turn > 4 else (0, 1))
    values = values[:: -1 if turn in (3, 4, 7, 8) else 1, :: -1 if turn in (2, 3, 6, 7) else 1]
    values = values.reshape(*values.shape[:2], -1)
    alpha = on_page in (2, 4) and any(page.extrasamples) and np.isin(values[..., -1], (0, 255)).mean() > 0.5
    return None if alpha and values.dtype == np.uint8 else (values, int(on_page))


def read_rgb(path: str, about: dict, draft: int | None = None) -> np.ndarray:
    """8-bit RGB with the bands and the range of the training images, upright, and on white where transparent."""
    found = None if about["own_ranges"] else read_bands(path)
    if found is None:
        with open(path, "rb") as stream, Image.open(stream) as file:
            file.draft(None, (draft, draft) if draft else None)
            image = ImageOps.exif_transpose(file)
        if not image.mode.startswith(("I", "F")):
            image = image.convert("RGBA")
            image = image if about["bands"] else Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        values = np.atleast_3d(np.asarray(image))
        found = values, values.shape[2]
    bands = [band - 1 for band in about["bands"]] or list(range(min(found[1], 3)))
    values = found[0][..., [*bands, bands[-1], bands[-1]][:3]]
    if values.dtype == np.uint8:
        return values
    no_data = () if about["own_ranges"] else (-9999, -32768)
    values = np.where(np.isin(values, no_data) | (np.abs(values) > 1e30), np.nan, values)
    low, high = np.nanmin(values), np.nanmax(values)
    if about["low"]:
        low, high = np.array(about["low"]), np.array(about["high"])
    elif not about["own_ranges"] and low >= 0:  # The training images had 8 bits, so this one's depth is guessed.
        low, high = next(((0, top) for top in (1, 255, 1023, 4095, 16383, 65535) if top >= high), (low, high))
    return np.rint(np.nan_to_num((values - low) * 255 / np.maximum(high - low, 1e-30)).clip(0, 255)).astype(np.uint8)


def prepare(images: list[np.ndarray], about: dict) -> dict[str, np.ndarray]:
    """The graph resizes. Images of different sizes must be resized here to share a batch."""
    if len({image.shape for image in images}) > 1:
        square = (about["side"], about["side"])
        images = [np.asarray(Image.fromarray(image).resize(square, Image.Resampling.BICUBIC)) for image in images]
    return {"images": np.stack(images)}


if __name__ == "__main__":
    session = onnxruntime.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
    metadata = session.get_modelmeta().custom_metadata_map
    about = json.loads(metadata["preprocessing"])
    for path in sys.argv[1:]:
        (output,) = session.run(None, prepare([read_rgb(path, about, 2 * about["side"])], about))[0]
        print(json.dumps(answer(output, metadata)))
