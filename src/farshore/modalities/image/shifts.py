"""Made-up changes of camera that move no pixel, so that labels and masks still hold."""

from collections.abc import Callable

import numpy as np

from farshore.data.index import Index
from farshore.modalities.image.reader import ImageReader, rendered
from farshore.modalities.portfolio import Shift

Change = Callable[[np.ndarray, np.random.Generator], np.ndarray]
"""From one image, (H, W, 3) floats in [0, 1], to another."""


def changed(change: Change) -> Shift:
    """The shift that applies `change` to each image of an index that `Modality.plain` gave."""

    def shift(index: Index, random: np.random.Generator) -> Index:
        def one(source: object) -> np.ndarray:
            pixels = change(np.asarray(ImageReader().read(source), np.float32) / 255, random)
            return rendered(np.rint(pixels.clip(0, 1) * 255).astype(np.uint8))

        return index.with_inputs({"source": [one(source) for source in index.inputs["source"]]})

    return shift


def other_light(x: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Another gamma, exposure and white balance, and a haze."""
    gain = random.uniform(0.3, 1) * random.uniform(0.6, 1.2, 3)
    return x ** (2 ** random.uniform(-0.7, 0.7)) * gain + random.uniform(0, 0.2)


def out_of_focus(x: np.ndarray, random: np.random.Generator) -> np.ndarray:
    from scipy import ndimage

    return ndimage.gaussian_filter(x, random.uniform(0.8, 1.8), axes=(0, 1))


def noisy(x: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return x + random.uniform(0.01, 0.04) * random.standard_normal(x.shape, np.float32)
