"""Answers for the images that are its arguments.

Needs onnxruntime, numpy and pillow; for scientific images also tifffile, imagecodecs or pydicom.
"""

import numpy as np
from PIL import Image

from farshore.modalities.example import main
from farshore.modalities.image.reader import ImageReader


def read(path: str, about: dict) -> list[np.ndarray]:
    """8-bit RGB with the bands and the range of the training images, upright, and on white where transparent."""
    return [np.asarray(ImageReader(**about["reader"]).read(path, 2 * about["side"]))]


def prepare(images: list[np.ndarray], about: dict) -> dict[str, np.ndarray]:
    """The graph resizes. Images of different sizes must be resized here to share a batch."""
    if len({image.shape for image in images}) > 1:
        square = (about["side"], about["side"])
        images = [np.asarray(Image.fromarray(image).resize(square, Image.Resampling.BICUBIC)) for image in images]
    return {"images": np.stack(images)}


if __name__ == "__main__":
    main(__doc__, read, prepare)
