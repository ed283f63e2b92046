"""AugMix's and ACVC's batched augmentation against the same operations done one image at a time in PIL and NumPy.

    python benchmarks/augmentation.py

Both sides run on one thread, with training's allocator settings, and end with a float batch. The plain side starts
from decoded bytes, as in a data loader; ours starts from the float batch that training holds. The figure is the
ratio of their CPU times.
"""

import argparse
import io
import time
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image, ImageOps
from scipy import fft, ndimage, signal

from farshore.machine import keep_freed_memory
from farshore.nn.corruptions import CORRUPTIONS, corrupt
from farshore.nn.image_ops import augmix

SIDE, BATCH, TARGET = 224, 32, 3.0
rng = np.random.default_rng(0)


def floats(image: Image.Image) -> np.ndarray:
    return np.asarray(image, np.float32) / 255


def picture(x: np.ndarray) -> Image.Image:
    return Image.fromarray((x * 255).astype(np.uint8))


def affine(image: Image.Image, *matrix: float) -> Image.Image:
    return image.transform(image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)


AUGMIX: list[Callable[[Image.Image, float], Image.Image]] = [
    lambda image, _: ImageOps.autocontrast(image),
    lambda image, _: ImageOps.equalize(image),
    lambda image, level: ImageOps.posterize(image, 4 - int(4 * abs(level))),
    lambda image, level: ImageOps.solarize(image, 256 - int(256 * abs(level))),
    lambda image, level: image.rotate(int(30 * level), Image.Resampling.BILINEAR),
    lambda image, level: affine(image, 1, 0.3 * level, 0, 0, 1, 0),
    lambda image, level: affine(image, 1, 0, 0, 0.3 * level, 1, 0),
    lambda image, level: affine(image, 1, 0, int(level * SIDE / 3), 0, 1, 0),
    lambda image, level: affine(image, 1, 0, 0, 0, 1, int(level * SIDE / 3)),
]


def plain_augmix(image: Image.Image) -> np.ndarray:
    share = rng.random()
    mixed = (1 - share) * floats(image)
    for weight in rng.dirichlet([1, 1, 1]).tolist():
        chain = image
        for _ in range(rng.integers(1, 4)):
            chain = AUGMIX[rng.integers(len(AUGMIX))](chain, rng.uniform(0.01, 0.3) * rng.choice([-1, 1]))
        mixed += share * weight * floats(chain)
    return mixed


def noise(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def blur(x: np.ndarray, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(x, sigma, axes=(0, 1), mode="nearest", truncate=3)


def enlarged(layer: np.ndarray, side: int) -> np.ndarray:
    return np.asarray(Image.fromarray(layer).resize((side, side), Image.Resampling.BILINEAR))


def streak(x: np.ndarray, reach: int, sigma: float, degrees: float) -> np.ndarray:
    margin = min(2 * reach, round(3 * sigma))
    weights = np.exp(-((np.arange(margin + 1) / sigma) ** 2) / 2)
    padded, result = np.pad(x, [(margin, margin)] * 2 + [(0, 0)] * (x.ndim - 2), "edge"), np.zeros_like(x)
    for step, weight in enumerate((weights / weights.sum()).tolist()):
        top, left = (margin + round(step * wave(np.radians(degrees))) for wave in (np.sin, np.cos))
        result += weight * padded[top : top + SIDE, left : left + SIDE]
    return result


def clouds(decay: float) -> np.ndarray:
    layer = noise(3, 3)
    for octave, side in enumerate((7, 14, 28, 56, 112, SIDE), 1):
        layer = enlarged(layer, side) + noise(side, side) / decay ** (2 * octave)
    return (layer - layer.min()) / np.ptp(layer)


def fog(x: np.ndarray, density: float, decay: float) -> np.ndarray:
    return (x + density * clouds(decay)[..., None]) * (x.max() / (x.max() + density))


def snow(x: np.ndarray, mean: float, zoom: float, low: float, reach: int, sigma: float, kept: float) -> np.ndarray:
    flakes = enlarged(noise(*[int(SIDE / zoom)] * 2) * 0.3 + mean, SIDE)
    flakes = streak(np.minimum(flakes * (flakes > low), 1), reach, sigma, rng.uniform(45, 135))[..., None]
    pale = np.maximum(x, (x @ np.float32([0.299, 0.587, 0.114]))[..., None] * 1.5 + 0.5)
    return kept * x + (1 - kept) * pale + flakes + flakes[::-1, ::-1]


def frost(x: np.ndarray, kept: float, added: float) -> np.ndarray:
    seeds, turn = (rng.random((SIDE, SIDE), np.float32) < 0.025) * np.float32(2), rng.uniform(0, 60)
    needles = np.max([streak(seeds, 6, 6, turn + 120 * arm) for arm in range(3)], 0)
    ice = np.minimum(0.25 + clouds(1.3) * (0.5 + needles), 1)
    return kept * x + ice[..., None] * (np.float32([215, 232, 245]) * added / 255)


def spatter(x: np.ndarray, mean: float, std: float, sigma: float, low: float, opacity: float | None) -> np.ndarray:
    wet = (blur(noise(SIDE, SIDE) * std + mean, sigma) > low).astype(np.float32)[..., None]
    depth = blur(wet, 1.5)
    if opacity is None:
        return x + (np.float32([63, 42, 20]) / 255 - x) * (depth * (depth > 0.8))
    shine = wet * np.clip(1.5 * depth - np.roll(depth, (1, 1), (0, 1)), 0, 1)
    return x + shine * (np.float32([175, 238, 238]) * opacity / 255)


def zoom_blur(x: np.ndarray, most: float) -> np.ndarray:
    image, total = picture(x), x.copy()
    for zoom in np.linspace(1, most, 16)[1:]:
        edge = SIDE * (1 - 1 / zoom) / 2
        total += floats(image.resize(image.size, Image.Resampling.BILINEAR, (edge, edge, SIDE - edge, SIDE - edge)))
    return total / 16


def defocus_blur(x: np.ndarray, radius: int) -> np.ndarray:
    disk = (np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius).astype(np.float32)
    padded = np.pad(x, [(radius, radius)] * 2 + [(0, 0)], "edge")
    return signal.fftconvolve(padded, disk[..., None] / disk.sum(), "valid", axes=(0, 1))


def glass_blur(x: np.ndarray, sigma: float, reach: int, rounds: int) -> np.ndarray:
    walk = rng.integers(-reach, reach + 1, (rounds, 2, SIDE, SIDE)).sum(0)
    rows, columns = np.clip(np.indices((SIDE, SIDE)) + walk, 0, SIDE - 1)
    return blur(blur(x, sigma)[rows, columns], sigma)


def impulse_noise(x: np.ndarray, share: float) -> np.ndarray:
    chance = rng.random(x.shape, np.float32)
    return np.where(chance < share, chance < share / 2, x)


def jpeg(x: np.ndarray, quality: int) -> np.ndarray:
    file = io.BytesIO()
    picture(x).save(file, "JPEG", quality=quality)
    return floats(Image.open(file))


def pixelate(x: np.ndarray, share: float) -> np.ndarray:
    small = picture(x).resize((int(SIDE * share),) * 2, Image.Resampling.BOX)
    return floats(small.resize((SIDE, SIDE), Image.Resampling.NEAREST))


def elastic(x: np.ndarray, strength: float) -> np.ndarray:
    field = blur(rng.random((SIDE, SIDE, 2), np.float32) * 2 - 1, 0.01 * SIDE) * strength * 0.005 * SIDE
    places = np.indices((SIDE, SIDE)) + field.transpose(2, 0, 1)
    return np.dstack([ndimage.map_coordinates(x[..., n], places, order=1, mode="reflect") for n in range(3)])


def in_hsv(x: np.ndarray, channel: int, factor: float, added: float) -> np.ndarray:
    bands = list(picture(x).convert("HSV").split())
    bands[channel] = bands[channel].point(lambda value: min(255, value * factor + 255 * added))
    return floats(Image.merge("HSV", bands).convert("RGB"))


def in_spectrum(x: np.ndarray, change: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    return fft.irfft2(change(fft.rfft2(x, axes=(0, 1))), axes=(0, 1))


def high_pass(x: np.ndarray, share: float) -> np.ndarray:
    kept = np.hypot(fft.fftfreq(SIDE)[:, None], fft.rfftfreq(SIDE)) * SIDE >= int(share * SIDE)
    return np.abs(in_spectrum(x, lambda z: z * kept[..., None]))


PLAIN: dict[str, Callable[..., np.ndarray]] = {
    **{each.__name__: each for each in (fog, snow, frost, spatter, zoom_blur, defocus_blur, glass_blur)},
    **{each.__name__: each for each in (impulse_noise, jpeg, pixelate, elastic, high_pass)},
    "gaussian_blur": blur,
    "motion_blur": lambda x, reach, sigma: streak(x, reach, sigma, rng.uniform(-45, 45)),
    "speckle_noise": lambda x, std: x + x * noise(*x.shape) * std,
    "shot_noise": lambda x, photons: rng.poisson(x * photons).astype(np.float32) / photons,
    "gaussian_noise": lambda x, std: x + noise(*x.shape) * std,
    "brightness": lambda x, added: in_hsv(x, 2, 1, added),
    "saturate": lambda x, factor, added: in_hsv(x, 1, factor, added),
    "contrast": lambda x, kept: x * kept + x.mean((0, 1)) * (1 - kept),
    "constant_amplitude": lambda x, size: floats(picture(in_spectrum(x, lambda z: size * np.sign(z)))),
    "phase_scaling": lambda x, k: floats(picture(in_spectrum(x, lambda z: np.abs(z) * np.exp(1j * k * np.angle(z))))),
}
CASES = [(PLAIN[function.__name__], each) for function, strengths in CORRUPTIONS.items() for each in strengths]


def plain_corrupt(image: Image.Image) -> np.ndarray:
    function, strength = CASES[rng.integers(len(CASES))]
    return np.clip(function(floats(image), *strength), 0, 1)


def collated(function: Callable[[Image.Image], np.ndarray], images: list[Image.Image]) -> torch.Tensor:
    return torch.stack([torch.from_numpy(function(image)).permute(2, 0, 1) for image in images])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--batches", type=int, default=40, help="timed on each side, in turn")
    batches = parser.parse_args().batches
    keep_freed_memory()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    images = [picture(np.dstack([clouds(1.4) for _ in range(3)])) for _ in range(BATCH)]
    batch = collated(floats, images)
    for name, plain, ours in (("augmix", plain_augmix, augmix), ("acvc", plain_corrupt, corrupt)):
        times = []
        for _ in range(2 + batches):
            start = time.process_time()
            collated(plain, images)
            middle = time.process_time()
            ours(batch)
            times.append((middle - start, time.process_time() - middle))
        slow, fast = 1000 * np.mean(times[2:], 0)
        print(f"{name}: plain {slow:.0f} ms a batch, farshore {fast:.0f} ms: {slow / fast:.2f}x (target {TARGET:g}x)")


if __name__ == "__main__":
    main()
