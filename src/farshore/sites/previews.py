"""Samples as a page shows them."""

import base64
import io

import numpy as np
from PIL import Image

from farshore.data.index import Index
from farshore.modalities.base import Modality
from farshore.report.examples import draw_cloud

Preview = dict[str, str]
"""Has `text`, or `image`: a JPEG file in Base64."""


def previews(modality: Modality, index: Index, side: int) -> list[Preview]:
    """Pictures are at most `side` pixels wide and high."""
    found = []
    for each in modality.preview(index):
        if isinstance(each, str):
            found.append({"text": each})
            continue
        picture = (draw_cloud(each) if isinstance(each, np.ndarray) else each).convert("RGB")
        picture.thumbnail((side, side))
        picture.save(file := io.BytesIO(), "JPEG", quality=85)
        found.append({"image": base64.b64encode(file.getvalue()).decode()})
    return found


def picture_of(preview: Preview) -> Image.Image:
    with Image.open(io.BytesIO(base64.b64decode(preview["image"])), formats=["JPEG"]) as image:
        return image.convert("RGB")
