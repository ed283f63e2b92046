"""Images as a viewer shows them."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from PIL import Image, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

from farshore.data.items import DatasetItem, as_array, cause, describe
from farshore.data.limits import MAX_PIXELS
from farshore.errors import UsageError

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "JPEG2000", "AVIF")
_ORIENTATION = 0x0112
_SUBFILE_TYPE, _OVERVIEW = 254, 1
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@contextmanager
def reading(source: Any) -> Iterator[None]:
    """Decoders raise errors of many types on damaged files; each becomes a message."""
    try:
        yield
    except UsageError:
        raise
    except Image.DecompressionBombError:
        raise UsageError(
            f"{describe(source)} is past the limit of {MAX_PIXELS:,} pixels. Shrink it or cut it into tiles."
        ) from None
    except Exception as error:
        why = _not_an_image(source) if isinstance(error, UnidentifiedImageError) else cause(error)
        raise UsageError(f"Cannot read {describe(source)}: {why}. Replace or remove it.") from None


def _not_an_image(source: Any) -> str:
    with open_bytes(source) as file:
        head = file.read(64)
    if not head:
        return "the file is empty"
    if head.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer; `git lfs pull` fetches the image"
    if head[4:10] in (b"ftyphe", b"ftypmi"):
        return "it is a HEIC image, which must be converted to JPEG or PNG"
    return "it is not an image in a known format"


def open_bytes(source: Any) -> IO[bytes]:
    return io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb")


@contextmanager
def opened(source: Any, formats: Sequence[str] = _FORMATS) -> Iterator[Image.Image]:
    """A path or bytes, of which only the header is read so far."""
    Image.init()
    with open_bytes(source) as file:
        image = Image.open(file, formats=[name for name in formats if name in Image.OPEN])
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield image


def decode(source: Any, draft: int | None = None) -> Image.Image:
    with opened(source) as image:
        if draft:
            image.draft(None, (draft, draft))
        image.load()
        return _upright(image)


def orientation(image: Image.Image) -> int:
    """The EXIF tag that turns or mirrors an image; 1 where none does."""
    try:
        turn = image.getexif().get(_ORIENTATION)
        return turn if turn in _UPRIGHT else 1
    except (OSError, SyntaxError, ValueError, TypeError):  # Viewers show an image whose EXIF block is damaged.
        return 1


def is_turned(source: Any) -> bool:
    """Whether a file in one of the formats of cameras and phones has such a tag."""
    try:
        with opened(source, ("JPEG", "PNG", "WEBP", "AVIF")) as image:
            # Pillow would decode a whole PNG to look for a tag behind its pixels.
            return (image.format != "PNG" or "exif" in image.info) and orientation(image) > 1
    except (OSError, TypeError):  # It is in another format, or no file.
        return False


def frames_and_alpha(value: Any) -> tuple[bool, np.ndarray | None]:
    """Whether a picture has further frames, and its alpha channel if it has one."""
    if isinstance(value, str | bytes | os.PathLike):
        with opened(value) as image:
            frames, alpha = frames_and_alpha(image)
            if frames and isinstance(image, TiffImageFile):
                image.seek(1)
                frames = not image.tag_v2.get(_SUBFILE_TYPE, 0) & _OVERVIEW
            return frames, alpha
    if not isinstance(value, Image.Image):
        return False, None
    # The further frames of a phone's photo are previews and gain maps.
    frames = value.format != "MPO" and getattr(value, "is_animated", False)
    return frames, np.asarray(value.getchannel("A")) if value.mode in ("LA", "RGBA") else None


def _upright(image: Image.Image) -> Image.Image:
    if (turn := orientation(image)) == 1:
        return image
    image = image.transpose(_UPRIGHT[turn])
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


def view(value: Any, draft: int | None = None) -> Image.Image:
    """Upright RGB, on white where it is transparent, from a path, bytes, an image or an array."""
    if isinstance(value, str | bytes | os.PathLike):
        return _rgb(decode(value, draft))
    if isinstance(value, Image.Image):
        value.load()
        return _rgb(_upright(value))
    return _rgb(_from_array(as_array(value)))


def load(source: Any) -> Any:
    return source.load() if isinstance(source, DatasetItem) else source


def read_image(source: Any, draft: int | None = None) -> Image.Image:
    """`view`, with errors for users. It stretches deep grey to its own range; a run reads through `ImageReader`."""
    with reading(source):
        return view(load(source), draft)
