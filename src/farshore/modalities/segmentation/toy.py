"""Coloured squares on noise, and their masks."""

from pathlib import Path

from PIL import Image

from farshore.modalities.image.toy import picture, write_backbone
from farshore.modalities.toy import Toy, samples


def write_data(folder: Path) -> Path:
    for sample in samples():
        for subfolder, array in zip(("images", "masks"), picture(sample), strict=True):
            Image.fromarray(array).save(sample.path(folder, ".png", subfolder))
    return folder


TOY = Toy(write_data, {"image_size": 24, "backbone": "convnet"}, write_backbone)
