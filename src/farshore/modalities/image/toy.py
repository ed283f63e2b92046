"""Coloured squares on noise."""

from pathlib import Path

import numpy as np
from PIL import Image

from farshore.modalities.toy import Sample, Toy, samples


def picture(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """The image and its mask."""
    pixels = sample.generator.integers(0, 60, (24, 24, 3)) + 12 * sample.shift
    mask = np.zeros((24, 24), np.uint8)
    top, left = sample.generator.integers(0, 10, 2)
    pixels[top : top + 14, left : left + 14, sample.label] += 140
    mask[top : top + 14, left : left + 14] = 1 + sample.label % 2
    return pixels.astype(np.uint8), mask


def write_data(folder: Path) -> Path:
    for sample in samples():
        Image.fromarray(picture(sample)[0]).save(sample.path(folder, ".png"))
    return folder


def write_backbone(folder: Path) -> Path:
    """A ResNet with random weights."""
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        stages = {"embedding_size": 8, "hidden_sizes": [8, 8, 16, 24], "depths": [1, 1, 1, 1]}
        model = transformers.ResNetModel(transformers.ResNetConfig(layer_type="basic", **stages))
    model.save_pretrained(folder)
    return folder


TOY = Toy(write_data, {"image_size": 48}, write_backbone)
