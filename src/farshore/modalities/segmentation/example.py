"""Segments an image. Arguments: an image, and the PNG file for its mask.

Needs onnxruntime, numpy and pillow; for scientific images also tifffile, imagecodecs or pydicom.
"""

import json
import math
import sys
from itertools import product
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageOps  # noqa: F401

from farshore.modalities.image.example import read_bands, read_rgb  # noqa: F401

MODEL = Path(__file__).with_name("model.onnx")


def prepare(images: list[np.ndarray], about: dict) -> dict[str, np.ndarray]:
    return {"images": np.stack(images)}


def spans(length: int, tile: int) -> list[slice]:
    overlap = int(tile * 0.2)
    count = max(math.ceil((length - overlap) / (tile - overlap)), 1)
    side = math.ceil((length + (count - 1) * overlap) / count)
    return [slice(start, start + side) for start in np.linspace(0, length - side, count).round().astype(int)]


def segment(session: onnxruntime.InferenceSession, image: Image.Image, about: dict) -> np.ndarray:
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
    source, target = sys.argv[1:]
    session = onnxruntime.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
    metadata = session.get_modelmeta().custom_metadata_map
    about = json.loads(metadata["preprocessing"])
    mask = segment(session, Image.fromarray(read_rgb(source, about)), about)
    with open(target, "xb") as file:
        Image.fromarray(mask).save(file, "PNG")
    print(json.dumps(dict(enumerate(json.loads(metadata["classes"])))))
