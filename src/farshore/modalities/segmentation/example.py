"""Segments an image. Needs onnxruntime, numpy and pillow. Arguments: an image, and the PNG file for its mask."""

import json
import math
import sys
from itertools import product
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

MODEL = Path(__file__).with_name("model.onnx")


def read(path: str) -> Image.Image:
    """Upright RGB, with white behind what is transparent."""
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith(("I", "F")):  # More than 8 bits.
        values = np.asarray(image, np.float32)
        image = Image.fromarray(np.rint((values - values.min()) * 255 / (np.ptp(values) or 1)).astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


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
    mask = segment(session, read(source), json.loads(metadata["preprocessing"]))
    with open(target, "xb") as file:
        Image.fromarray(mask).save(file, "PNG")
    print(json.dumps(dict(enumerate(json.loads(metadata["classes"])))))
