"""Images as a viewer shows them, and masks as class indices."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from farshore.data.items import DatasetItem, as_array, cause, describe
from farshore.data.limits import MAX_PIXELS
from farshore.errors import UsageError

IGNORE = 255
CITYSCAPES_IDS = (7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33)
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "JPEG2000", "AVIF")
_ORIENTATION = 0x0112
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# MAX_PIXELS is the limit here, and a filter inside a call would not be safe between threads.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@contextmanager
def _reading(source: Any) -> Iterator[None]:
    """Decoders raise errors of many types on damaged files; each becomes a message."""
    try:
        yield
    except UsageError:
        raise
    except Image.DecompressionBombError:
        raise _too_large(source) from None
    except Exception as error:
        why = _not_an_image(source) if isinstance(error, UnidentifiedImageError) else cause(error)
        raise UsageError(f"Cannot read {describe(source)}: {why}. Replace or remove it.") from None


def _too_large(source: Any) -> UsageError:
    return UsageError(f"{describe(source)} is past the limit of {MAX_PIXELS:,} pixels. Shrink it or cut it into tiles.")


def _not_an_image(source: Any) -> str:
    with _open_bytes(source) as file:
        head = file.read(64)
    if not head:
        return "the file is empty"
    if head.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer; `git lfs pull` fetches the image"
    if head[4:10] in (b"ftyphe", b"ftypmi"):
        return "it is a HEIC image, which must be converted to JPEG or PNG"
    return "it is not an image in a known format"


def _open_bytes(source: Any) -> IO[bytes]:
    return io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb")


def _decode(source: Any, draft: int | None = None) -> Image.Image:
    Image.init()
    with _open_bytes(source) as file:
        image = Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
        if image.width * image.height > MAX_PIXELS:
            raise _too_large(source)
        if draft:
            image.draft(None, (draft, draft))
        image.load()
        return _upright(image)


def _upright(image: Image.Image) -> Image.Image:
    try:
        turn = _UPRIGHT.get(image.getexif().get(_ORIENTATION, 1))
    except (OSError, SyntaxError, ValueError, TypeError):  # Viewers show an image whose EXIF block is damaged.
        return image
    if turn is None:
        return image
    image = image.transpose(turn)
    image.info = {key: value for key, value in image.info.items() if key == "transparency"}
    return image


def _stretch(values: np.ndarray) -> np.ndarray:
    """Scale an image's own range to 0-255."""
    finite = np.isfinite(values)
    if not finite.any():
        raise ValueError("no pixel is a number")
    known = values if finite.all() else values[finite]
    low, high = float(known.min()), float(known.max())
    scaled = values.astype(np.float32)
    scaled[~finite] = low
    scaled -= low
    scaled *= 255 / ((high - low) or 1)
    return np.rint(scaled, out=scaled).astype(np.uint8)


def _from_array(values: np.ndarray) -> Image.Image:
    """An image from (H, W), (H, W, C) or (C, H, W) values in 0-255, in 0-1, or in a range of their own."""
    if values.ndim == 3 and values.shape[0] in (1, 3, 4) and values.shape[2] not in (1, 3, 4):
        values = values.transpose(1, 2, 0)
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    if not values.size or not (values.ndim == 2 or (values.ndim == 3 and values.shape[2] in (3, 4))):
        raise ValueError(f"an array of shape {values.shape} is no image")
    if values.dtype != np.uint8:
        low, high = values.min(), values.max()
        if values.dtype.kind in "fb" and low >= 0 and high <= 1:
            values = np.rint(values * 255.0).astype(np.uint8)
        elif values.dtype != np.uint16 and low >= 0 and high <= 255:
            values = np.rint(values).astype(np.uint8)
        else:
            values = _stretch(values)
    return Image.fromarray(np.ascontiguousarray(values))


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        image = Image.fromarray(_stretch(np.asarray(image)))
    elif image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    return image if image.mode == "RGB" else image.convert("RGB")


def read_image(source: Any, draft: int | None = None) -> Image.Image:
    """An upright RGB image, on white where it is transparent, from a path, bytes, an array or a `DatasetItem`.

    With `draft`, a JPEG is decoded at the smallest scale that leaves both sides at least that long.
    """
    with _reading(source):
        value = source.load() if isinstance(source, DatasetItem) else source
        if isinstance(value, str | bytes | os.PathLike):
            return _rgb(_decode(value, draft))
        if isinstance(value, Image.Image):
            value.load()
            return _rgb(_upright(value))
        return _rgb(_from_array(as_array(value)))


def read_mask(path: str | os.PathLike[str], ids: str = "") -> np.ndarray:
    """(H, W) indices, or (H, W, 3) for a mask that is truly coloured.

    With `ids="cityscapes"`, label ids become the 19 training classes, and all others 255.
    """
    with _reading(path):
        image = _decode(path)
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
            mask = mask.astype(np.uint8 if mask.min() >= 0 and mask.max() <= IGNORE else np.int32)
        if ids == "cityscapes":
            if mask.ndim == 3:
                raise ValueError("it holds colours, not Cityscapes label ids")
            table = np.full(256, IGNORE, np.uint8)
            table[list(CITYSCAPES_IDS)] = range(len(CITYSCAPES_IDS))
            mask = table[mask.clip(0, IGNORE)]
        return mask
