"""Segments an image. Arguments: an image, and the PNG file for its mask.

Needs onnxruntime, numpy and pillow; for scientific images also tifffile, imagecodecs or pydicom.
"""

import json
import math
from itertools import product
from typing import Any

import numpy as np
from PIL import Image

from farshore.modalities.example import start
from farshore.modalities.image.reader import ImageReader
from farshore.modalities.segmentation.tiles import spans


def read(path: str, about: dict) -> list[np.ndarray]:
    return [np.asarray(ImageReader(**about["reader"]).read(path))]


def prepare(images: list[np.ndarray], about: dict) -> dict[str, np.ndarray]:
    return {"images": np.stack(images)}


def segment(session: Any, image: Image.Image, about: dict) -> np.ndarray:
    """Class numbers, (H, W). The graph takes any size, but tiles bound its memory and are what farshore runs."""
    shrink = min(1, (about["longest_side"] or math.inf) / max(image.size))
    width, height = (max(round(side * shrink), 1) for side in image.size)
    pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
    scores = np.zeros((session.get_outputs()[0].shape[1], height, width), np.float32)
    weights = np.zeros((height, width), np.float32)
    for rows, columns in product(spans(height, about["tile"]), spans(width, about["tile"])):
        (probabilities,) = session.run(None, prepare([pixels[rows, columns]], about))[0]
        weight = np.outer(*(np.minimum(np.arange(n) + 1, n - np.arange(n)) for n in probabilities.shape[1:]))
        scores[:, rows, columns] += np.log(probabilities + 1e-30) * weight
        weights[rows, columns] += weight
    maps = [Image.fromarray(score / weights).resize(image.size, Image.Resampling.BILINEAR) for score in scores]
    return np.stack([np.asarray(each) for each in maps]).argmax(0).astype(np.uint8)


if __name__ == "__main__":
    session, metadata, about, (source, target) = start(__doc__)
    mask = segment(session, Image.fromarray(read(source, about)[0]), about)
    with open(target, "xb") as file:
        Image.fromarray(mask).save(file, "PNG")
    print(json.dumps(dict(enumerate(json.loads(metadata["classes"])))))
