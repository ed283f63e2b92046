"""The 22 visual corruptions of ACVC (Cugu et al., 2022), on batches of RGB images, (N, 3, H, W) in [0, 1].

Nineteen are ImageNet-C's (Hendrycks and Dietterich, 2019), with the strengths of the `imagecorruptions` package.
Lengths are in pixels of a 224 px image, and scale with the image.
"""

import io
import math
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from farshore.nn.image_ops import gray, pixel_centres
from farshore.nn.tensors import send

_SIDE = 224
_QUANTILES = 1024
_BITS = 2**15
_BAND = 16


def corrupt(x: Tensor) -> Tensor:
    """Give each image one corruption, at one of its five severities."""
    cases = [(function, strength) for function, strengths in CORRUPTIONS.items() for strength in strengths]
    choice, result = torch.randint(len(cases), (len(x),)), torch.empty_like(x, memory_format=torch.contiguous_format)
    with torch.autocast(x.device.type, enabled=False):
        for number in choice.unique().tolist():
            (function, strength), rows = cases[number], (choice == number).nonzero()[:, 0].tolist()
            images = result[rows[0], None] if len(rows) == 1 else x.new_empty(len(rows), *x.shape[1:])
            for row, image in zip(rows, images, strict=True):
                torch.clamp(x[row], 0, 1, out=image)
            for row, image in zip(rows, function(images, *strength), strict=True):
                torch.clamp(image, 0, 1, out=result[row])
    return result


def fog(x: Tensor, density: float, decay: float) -> Tensor:
    brightest = x.amax((1, 2, 3), keepdim=True)
    return (x + density * _resized(_clouds(x, decay), x)).mul_(brightest / (brightest + density))


def snow(x: Tensor, mean: float, zoom: float, threshold: float, reach: int, sigma: float, kept: float) -> Tensor:
    side = math.ceil(_SIDE / zoom)
    flakes = F.interpolate(_noise(x, side) * 0.3 + mean, _SIDE, mode="bilinear")
    flakes = _resized(_streak(F.threshold(flakes, threshold, 0).clamp_(max=1), reach, sigma, _uniform(45, 135)), x)
    return x.lerp(x.maximum(gray(x) * 1.5 + 0.5), 1 - kept).add_(flakes + flakes.flip(2, 3))


def frost(x: Tensor, kept: float, added: float) -> Tensor:
    """Needles of ice in three directions, over a haze."""
    seeds, turn = (_bits(x, 1, _SIDE, _SIDE) > 0.95 * _BITS) * 2.0, _uniform(0, 60)
    needles = reduce(torch.maximum, (_streak(seeds, 6, 6, turn + 120 * arm) for arm in range(3)))
    ice = _resized((0.25 + _clouds(x, 1.3) * (0.5 + needles)).clamp_(max=1), x)
    return (x * kept).addcmul_(ice, _rgb(x, 215, 232, 245), value=added)


def spatter(x: Tensor, mean: float, std: float, sigma: float, threshold: float, opacity: float | None) -> Tensor:
    """Drops of water, lit from one side; or mud, which has no `opacity`."""
    wet = (_blur(_noise(x) * std + mean, sigma) > threshold).float()
    if opacity is None:
        return x.lerp(_rgb(x, 63, 42, 20), _resized(F.threshold(_blur(wet, 1.5), 0.8, 0), x))
    depth = _blur(wet, 1.5)
    shine = wet * (depth / 2 + depth - depth.roll((1, 1), (2, 3))).clamp_(0, 1)
    return x.addcmul(_resized(shine, x), _rgb(x, 175, 238, 238), value=opacity)


def zoom_blur(x: Tensor, most: float) -> Tensor:
    """The mean of 16 zooms from 1 to `most`: each of four passes doubles their number."""
    grid = _grid(x)
    for doubling in range(4):
        x = F.grid_sample(x, grid * most ** (-(2**doubling) / 15), align_corners=False).lerp_(x, 0.5)
    return x


def defocus_blur(x: Tensor, radius: float) -> Tensor:
    """A disk with a soft rim, as a sum of shifted horizontal boxes that each grow out of the one before."""
    boxes = _disk_boxes(radius * _unit(x))
    reach, (height, width) = len(boxes) - 1, x.shape[2:]
    padded, result = F.pad(x, (reach,) * 4, mode="replicate"), torch.zeros_like(x)
    box = padded.narrow(3, reach, width).clone()
    for half, weights in enumerate(boxes):
        if half:
            box.add_(padded.narrow(3, reach - half, width)).add_(padded.narrow(3, reach + half, width))
        for top, weight in enumerate(weights):
            if weight:
                result.add_(box.narrow(2, top, height), alpha=weight)
    return result


def glass_blur(x: Tensor, sigma: float, reach: int, rounds: int) -> Tensor:
    """Between two blurs, each pixel takes a short random walk and the colour of the place where it ends."""
    walk = reduce(torch.add, _bits(x, rounds, *x.shape[2:], 2).float().unbind(1))
    grid = _grid(x).add(walk, alpha=2 * reach * _unit(x) / min(x.shape[2:]) / _BITS)
    for axis, side in zip(grid.unbind(3), reversed(x.shape[2:]), strict=True):
        axis.clamp_(1 / side - 1, 1 - 1 / side)  # As border padding, which MPS lacks before PyTorch 2.13.
    moved = F.grid_sample(gaussian_blur(x, sigma), grid, "nearest", align_corners=False)
    return gaussian_blur(moved, sigma)


def gaussian_blur(x: Tensor, sigma: float) -> Tensor:
    return _blur(x, sigma * _unit(x))


def motion_blur(x: Tensor, reach: int, sigma: float) -> Tensor:
    return _streak(x, math.ceil(reach * _unit(x)), sigma * _unit(x), _uniform(-45, 45))


def speckle_noise(x: Tensor, std: float) -> Tensor:
    return x.addcmul(x, _normal(x, *x.shape[1:]), value=std)


def shot_noise(x: Tensor, photons: int) -> Tensor:
    """Poisson counts, looked up by grey level and a random quantile."""
    places = (x * 255).round_().int().mul_(_QUANTILES).add_(_bits(x, *x.shape[1:]) & (_QUANTILES - 1))
    return _poisson_table(photons, x.device).index_select(0, places.flatten()).view(x.shape)


def impulse_noise(x: Tensor, share: float) -> Tensor:
    chance = _bits(x, *x.shape[1:]).float()
    return x.lerp(chance.sign().clamp_(min=0), chance.abs_().gt_((1 - share) * _BITS))


def gaussian_noise(x: Tensor, std: float) -> Tensor:
    return x.add(_normal(x, *x.shape[1:]), alpha=std)


def jpeg(x: Tensor, quality: int) -> Tensor:
    """The lossy steps of the codec: halved chroma, and rounded cosine coefficients in 8x8 blocks."""
    height, width = x.shape[2:]
    x = F.pad(x * 255, (0, -width % 16, 0, -height % 16), mode="replicate")
    luma = gray(x)
    chroma = F.avg_pool2d(torch.cat([(x[:, 2:] - luma) / 1.772, (x[:, :1] - luma) / 1.402], 1), 2)
    basis, luma_steps, chroma_steps = _jpeg_tables(quality, x.device)

    def quantized(planes: Tensor, steps: Tensor) -> Tensor:
        blocks = planes.unflatten(3, (-1, 8)).unflatten(2, (-1, 8)).transpose(3, 4).flatten(4)
        blocks = (blocks @ basis.T).div_(steps).round_().mul_(steps) @ basis
        return blocks.unflatten(4, (8, 8)).transpose(3, 4).reshape(planes.shape)

    luma = quantized(luma - 128, luma_steps) + 128
    blue, red = F.interpolate(quantized(chroma, chroma_steps), scale_factor=2, mode="bilinear").split(1, 1)
    return (
        torch.cat([1.402 * red, -0.344 * blue - 0.714 * red, 1.772 * blue], 1).add_(luma)[:, :, :height, :width] / 255
    )


def pixelate(x: Tensor, share: float) -> Tensor:
    down, across = (_area_weights(side, max(1, int(side * share)), x.device) for side in x.shape[2:])
    return F.interpolate(down.T @ x @ across, x.shape[2:], mode="nearest-exact")


def elastic(x: Tensor, strength: float) -> Tensor:
    field = _blur(_bits(x, 2, _SIDE, _SIDE) / _BITS, 0.01 * _SIDE) * (0.01 * strength)
    grid = torch.stack(_resized(field, x).unbind(1), 3).add_(_grid(x))
    return F.grid_sample(x, grid, padding_mode="reflection", align_corners=False)


def brightness(x: Tensor, added: float) -> Tensor:
    """Raise the value of HSV."""
    value = x.amax(1, keepdim=True)
    return (x + 1e-6).mul_((value + added).clamp_(max=1) / (value + 1e-6))


def saturate(x: Tensor, factor: float, added: float) -> Tensor:
    """Scale the saturation of HSV, in which grey has the hue of red."""
    value = x.amax(1, keepdim=True)
    spread = value - x.amin(1, keepdim=True)
    hue = (value - x).add_(1e-9 * _rgb(x, 0, 255, 255)).div_(spread + 1e-9)
    return value.addcmul(hue, (spread * factor + value * added).minimum(value), value=-1)


def contrast(x: Tensor, kept: float) -> Tensor:
    return x.mean((2, 3), keepdim=True).lerp(x, kept)


def high_pass(x: Tensor, share: float) -> Tensor:
    (height, width), spectrum = x.shape[2:], torch.fft.rfft2(x)
    radius = max(1, int(share * height))
    low = spectrum[..., :radius]
    rows = (torch.fft.fftfreq(height, device=x.device) * height).round()
    low *= rows[:, None].hypot(torch.arange(float(low.shape[3]), device=x.device)) >= radius
    return torch.fft.irfft2(spectrum, (height, width)).abs_()


def constant_amplitude(x: Tensor, amplitude: float) -> Tensor:
    real, imaginary, size = _spectrum(x)
    size.clamp_(min=1e-15).mul_(_SIDE / amplitude)
    return _wrapped(torch.fft.irfft2(torch.complex(real.div_(size), imaginary.div_(size)), x.shape[2:], norm="ortho"))


def phase_scaling(x: Tensor, factor: float) -> Tensor:
    real, imaginary, amplitude = _spectrum(x)
    phase = imaginary.atan2_(real).mul_(factor)
    return _wrapped(
        torch.fft.irfft2(torch.complex(phase.cos().mul_(amplitude), phase.sin_().mul_(amplitude)), x.shape[2:])
    )


def _spectrum(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Its real part, imaginary part and size. Arithmetic on these is faster than on complex numbers."""
    spectrum = torch.fft.rfft2(x)
    real, imaginary = spectrum.real.contiguous(), spectrum.imag.contiguous()
    return real, imaginary, real.square().addcmul_(imaginary, imaginary).sqrt_()


def _wrapped(x: Tensor) -> Tensor:
    """As the authors' cast to bytes: values out of range wrap round. Constant amplitude is black without this."""
    return x.mul_(255).int().bitwise_and_(255).float().div_(255)


def _unit(x: Tensor) -> float:
    """Pixels per pixel of a 224 px image; bounded so that a blur still shows in a small one."""
    return max(min(x.shape[2:]) / _SIDE, 1 / 3)


def _uniform(low: float, high: float) -> float:
    return low + (high - low) * float(torch.rand(()))


def _rgb(x: Tensor, *channels: int) -> Tensor:
    return send(torch.tensor(channels) / 255, x.device).view(3, 1, 1)


def _noise(x: Tensor, side: int = _SIDE) -> Tensor:
    return torch.randn(len(x), 1, side, side, device=x.device)


def _normal(x: Tensor, *shape: int) -> Tensor:
    """For each image, standard normal values, looked up by a random quantile. For many, that is faster than `randn`."""
    places = _bits(x, *shape).int().add_(_BITS)
    return _normal_table(x.device).index_select(0, places.flatten()).view(places.shape)


@lru_cache(maxsize=4)
def _normal_table(device: torch.device) -> Tensor:
    return torch.special.ndtri((torch.arange(2 * _BITS) + 0.5) / (2 * _BITS)).to(device)


def _bits(x: Tensor, *shape: int) -> Tensor:
    """For each image, uniform integers from `-_BITS` to `_BITS`: four from a draw, which is faster than `rand`."""
    count = len(x) * math.prod(shape)
    draws = torch.empty(math.ceil(count / 4), dtype=torch.int64, device=x.device).random_(-(2**63), None)
    return draws.view(torch.int16)[:count].view(len(x), *shape)


def _resized(layer: Tensor, x: Tensor) -> Tensor:
    return layer if layer.shape[2:] == x.shape[2:] else F.interpolate(layer, x.shape[2:], mode="bilinear")


def _grid(x: Tensor) -> Tensor:
    return _one_grid(x.shape[2:], x.device).expand(len(x), -1, -1, -1)


@lru_cache(maxsize=4)
def _one_grid(size: torch.Size, device: torch.device) -> Tensor:
    return torch.stack(torch.broadcast_tensors(*pixel_centres(torch.empty(0, 0, *size, device=device))), 2)


def _clouds(x: Tensor, decay: float) -> Tensor:
    """Fractal noise in [0, 1]: each octave is `decay` squared times weaker than the one before."""
    clouds = _noise(x, 3)
    for octave, side in enumerate((7, 14, 28, 56, 112, _SIDE), 1):
        clouds = F.interpolate(clouds, side, mode="bilinear").add_(_noise(x, side), alpha=decay ** (-2 * octave))
    clouds -= clouds.amin((2, 3), keepdim=True)
    return clouds / clouds.amax((2, 3), keepdim=True)


def _blur(x: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur, as matrix products over bands of columns and then of rows."""
    (height, width), reach = x.shape[2:], math.ceil(3 * sigma)
    weights = _band_weights(sigma, reach, x.device)
    x = F.pad(x, (reach, reach + -width % _BAND, reach, reach + -height % _BAND), mode="replicate")
    x = (x.unfold(3, _BAND + 2 * reach, _BAND).contiguous() @ weights.T).flatten(3)
    return (weights @ x.unfold(2, _BAND + 2 * reach, _BAND).mT).flatten(2, 3)[:, :, :height, :width]


@lru_cache(maxsize=64)
def _band_weights(sigma: float, reach: int, device: torch.device) -> Tensor:
    distance = (torch.arange(_BAND)[:, None] - torch.arange(-reach, _BAND + reach)).abs()
    weights = (-(distance / sigma).square() / 2).masked_fill(distance > reach, -math.inf).softmax(1)
    return send(weights, device)


@lru_cache(maxsize=32)
def _area_weights(before: int, after: int, device: torch.device) -> Tensor:
    """Shrinks an axis as `mode="area"` does, which on MPS takes only sizes that divide."""
    return send(F.adaptive_avg_pool1d(torch.eye(before), after), device)


@lru_cache(maxsize=16)
def _disk_boxes(radius: float) -> list[list[float]]:
    """For each half width, the weight of its box in each row of the disk."""
    reach = math.ceil(radius)
    offsets = torch.arange(-reach, reach + 1.0)
    disk = (radius + 0.5 - offsets.hypot(offsets[:, None])).clamp(0, 1)
    return (-F.pad(disk[reach:], (0, 0, 0, 1)).diff(dim=0) / disk.sum()).tolist()


def _streak(x: Tensor, reach: int, sigma: float, degrees: float) -> Tensor:
    """Blur in one direction, with weights that fall as half a Gaussian over at most `2 * reach` pixels."""
    margin, (height, width), angle = min(2 * reach, math.ceil(3 * sigma)), x.shape[2:], math.radians(degrees)
    weights = (-(torch.arange(margin + 1) / sigma).square() / 2).softmax(0).tolist()
    padded, result = F.pad(x, (margin,) * 4, mode="replicate"), x * weights[0]
    for step, weight in enumerate(weights[1:], 1):
        top, left = margin + round(step * math.sin(angle)), margin + round(step * math.cos(angle))
        result.add_(padded[:, :, top : top + height, left : left + width], alpha=weight)
    return result


@lru_cache(maxsize=16)
def _poisson_table(photons: int, device: torch.device) -> Tensor:
    rates = torch.arange(256.0)[:, None] / 255 * photons
    below = torch.special.gammaincc(torch.arange(1.0, photons + 1), rates)
    quantiles = ((torch.arange(_QUANTILES) + 0.5) / _QUANTILES).repeat(256, 1)
    return (torch.searchsorted(below, quantiles) / photons).flatten().to(device)


@lru_cache(maxsize=16)
def _jpeg_tables(quality: int, device: torch.device) -> tuple[Tensor, ...]:
    """The cosine basis of a block, (64, 64), and libjpeg's quantization steps for luma and for chroma."""
    from PIL import Image, JpegImagePlugin

    file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(file, "JPEG", quality=quality)
    file.seek(0)
    steps = JpegImagePlugin.JpegImageFile(file).quantization
    waves = F.normalize((torch.arange(8)[:, None] * (torch.arange(8) + 0.5) * math.pi / 8).cos())
    return tuple(
        each.float().to(device) for each in (waves.kron(waves), torch.tensor(steps[0]), torch.tensor(steps[1]))
    )


def _each(*values: float) -> list[tuple[float]]:
    return [(value,) for value in values]


CORRUPTIONS: dict[Callable[..., Tensor], Sequence[tuple[Any, ...]]] = {
    fog: [(1.5, 2), (2, 2), (2.5, 1.7), (2.5, 1.5), (3, 1.4)],
    snow: [
        (0.1, 3, 0.5, 10, 4, 0.8),
        (0.2, 2, 0.5, 12, 4, 0.7),
        (0.55, 4, 0.9, 12, 8, 0.7),
        (0.55, 4.5, 0.85, 12, 8, 0.65),
        (0.55, 2.5, 0.85, 12, 12, 0.55),
    ],
    frost: [(1, 0.4), (0.8, 0.6), (0.7, 0.7), (0.65, 0.7), (0.6, 0.75)],
    spatter: [
        (0.65, 0.3, 4, 0.69, 0.6),
        (0.65, 0.3, 3, 0.68, 0.6),
        (0.65, 0.3, 2, 0.68, 0.5),
        (0.65, 0.3, 1, 0.65, None),
        (0.67, 0.4, 1, 0.65, None),
    ],
    zoom_blur: _each(1.1, 1.15, 1.2, 1.24, 1.3),
    defocus_blur: _each(3, 4, 6, 8, 10),
    glass_blur: [(0.7, 1, 2), (0.9, 2, 1), (1, 2, 3), (1.1, 3, 2), (1.5, 4, 2)],
    gaussian_blur: _each(1, 2, 3, 4, 6),
    motion_blur: [(10, 3), (15, 5), (15, 8), (15, 12), (20, 15)],
    speckle_noise: _each(0.15, 0.2, 0.35, 0.45, 0.6),
    shot_noise: _each(60, 25, 12, 5, 3),
    impulse_noise: _each(0.03, 0.06, 0.09, 0.17, 0.27),
    gaussian_noise: _each(0.08, 0.12, 0.18, 0.26, 0.38),
    jpeg: _each(25, 18, 15, 10, 7),
    pixelate: _each(0.6, 0.5, 0.4, 0.3, 0.25),
    elastic: _each(12.5, 16.25, 21.25, 25, 30),
    brightness: _each(0.1, 0.2, 0.3, 0.4, 0.5),
    saturate: [(0.3, 0), (0.1, 0), (2, 0), (5, 0.1), (20, 0.2)],
    contrast: _each(0.4, 0.3, 0.2, 0.1, 0.05),
    high_pass: _each(0.01, 0.02, 0.03, 0.04, 0.05),
    constant_amplitude: _each(0.95, 0.9, 0.85, 0.8, 0.75),
    phase_scaling: _each(0.9, 0.8, 0.7, 0.6, 0.5),
}
"""Each corruption's arguments at severities 1 to 5. Results still need clamping to [0, 1]."""
