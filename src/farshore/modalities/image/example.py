"""Classifies images. Needs onnxruntime, numpy and pillow. Arguments: image files."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

from farshore.modalities.example import answer

MODEL = Path(__file__).with_name("model.onnx")


def read(path: str, side: int) -> np.ndarray:
    """Upright RGB, with white behind what is transparent. A large JPEG is shrunk while it is decoded."""
    with Image.open(path) as file:
        file.draft(None, (2 * side, 2 * side))
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith(("I", "F")):  # More than 8 bits.
        values = np.asarray(image, np.float32)
        image = Image.fromarray(np.rint((values - values.min()) * 255 / (np.ptp(values) or 1)).astype(np.uint8))
    white = Image.new("RGBA", image.size, "white")
    return np.asarray(Image.alpha_composite(white, image.convert("RGBA")).convert("RGB"))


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
        (output,) = session.run(None, prepare([read(path, about["side"])], about))[0]
        print(json.dumps(answer(output, metadata)))
