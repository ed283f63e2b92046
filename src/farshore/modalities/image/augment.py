"""Training augmentation of images and masks. Random numbers come from the CPU, and no device is waited for."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from farshore.nn.classifier import IGNORE
from farshore.nn.tensors import send

_LUMA = (0.299, 0.587, 0.114)
_MOST_CANDIDATES = 2**18


def resized_crop(x: Tensor, area: float, flip: bool, degrees: float = 0.0, scale: float = 1.0) -> Tensor:
    """Of each image of (N, 3, H, W), a random box with at least `area` of it, at the image's size.

    The box turns by up to `degrees`, and grows or shrinks by up to the factor `scale`. Past its edge the image is
    mirrored. Within half a pixel of the edge that equals border padding, which MPS lacks before PyTorch 2.13.
    """
    count = len(x)
    box = torch.ones(count, 2)
    if area < 1:
        share, aspect = _uniform(count, area, 1), _factor(count, 4 / 3)
        aspect = aspect.clamp(share, 1 / share)
        box = torch.stack([share * aspect, share / aspect], 1).sqrt()
    centre = (1 - box) * (2 * torch.rand(count, 2) - 1)
    if flip:
        box[:, 0] *= torch.where(torch.rand(count) < 0.5, -1, 1)
    if scale > 1:
        box *= _factor(count, scale)[:, None]
    linear = box.diag_embed()
    if degrees:
        angle, shape = _uniform(count, -degrees, degrees).deg2rad(), x.shape[2] / x.shape[3]
        turn = torch.stack([angle.cos(), -angle.sin() * shape, angle.sin() / shape, angle.cos()], 1)
        linear = turn.view(count, 2, 2) * box[:, None]
    theta = send(torch.cat([linear, centre[:, :, None]], 2), x.device)
    with torch.autocast(x.device.type, enabled=False):
        grid = F.affine_grid(theta, list(x.shape), align_corners=False)
        return F.grid_sample(x, grid, padding_mode="reflection", align_corners=False)


def other_camera(x: Tensor, strength: float, sigma: float) -> Tensor:
    """Each image with its channels mixed, another gamma, blur of up to `sigma` pixels, and noise. No pixel moves."""
    count = len(x)
    mixing = torch.eye(3) + 0.25 * strength * torch.randn(count, 3, 3)
    gamma = _factor(count, 1.8**strength).view(count, 1, 1, 1)
    sigmas = _uniform(count, -sigma, sigma).clamp(min=0)
    noise = _uniform(count, 0, 0.03 * strength).view(count, 1, 1, 1)
    mixing, gamma, noise = (send(each, x.device) for each in (mixing, gamma, noise))
    with torch.autocast(x.device.type, enabled=False):
        pixels = x.clamp(min=1e-4).log_().mul_(gamma).exp_().flatten(2)
        # Mixing about the mean colour keeps bright images, such as stained slides, from clipping to white.
        mean = pixels.mean(2, keepdim=True)
        level = mean + 0.25 * (mixing @ mean - mean)
        x = blur(torch.baddbmm(level, mixing, pixels - mean).view(x.shape), sigmas)
        return x.addcmul_(torch.randn_like(x), noise).clamp_(0, 1)


def shade(x: Tensor, strength: float) -> Tensor:
    """Uneven light, as from vignetting or a shadow: each image is darkened by a smooth random field."""
    depth = _uniform(len(x), 0, 1.5 * strength).view(-1, 1, 1, 1)
    field = send((-depth * torch.rand(len(x), 1, 3, 3)).exp(), x.device)
    return x * F.interpolate(field, x.shape[2:], mode="bicubic").clamp(0, 1)


def blur(x: Tensor, sigmas: Tensor) -> Tensor:
    """A Gaussian blur with its own width for each image; 0 is none. `sigmas` is on the CPU."""
    reach = max(math.ceil(2.5 * sigmas.max()), 1)
    weights = (-(torch.arange(-reach, reach + 1) / sigmas.clamp(min=1e-3)[:, None]).square() / 2).softmax(1)
    weights = send(weights.repeat_interleave(x.shape[1], 0), x.device)
    planes = F.pad(x, (reach,) * 4, mode="replicate").flatten(0, 1)[None]
    for kernel in weights[:, None, None], weights[:, None, :, None]:
        planes = F.conv2d(planes, kernel, groups=len(weights))
    return planes.reshape(x.shape)


def invert(x: Tensor, chance: float) -> Tensor:
    """Some images as their negatives."""
    chosen = send(torch.rand(len(x), 1, 1, 1) < chance, x.device)
    return torch.where(chosen, 1 - x, x)


def colour_jitter(x: Tensor, jitter: float, hue: float = 0.0, greyscale: float = 0.0) -> Tensor:
    """Scale brightness, contrast and saturation by 1 +- `jitter`, turn hues by up to `hue` of the circle,
    and drop colour with probability `greyscale`: together, one affine map per image."""
    count = len(x)
    brightness, contrast, saturation = _uniform(3 * count, 1 - jitter, 1 + jitter).view(3, count, 1, 1)
    saturation = saturation * (torch.rand(count, 1, 1) >= greyscale)
    angle = _uniform(count, -hue, hue).view(count, 1, 1) * 2 * math.pi
    grey, identity = torch.tensor(_LUMA).expand(3, 3), torch.eye(3)
    cross = (identity.roll(1, 0) - identity.roll(-1, 0)) / math.sqrt(3)
    turn = angle.cos() * identity + angle.sin() * cross + (1 - angle.cos()) / 3
    with torch.autocast(x.device.type, enabled=False):
        matrix = brightness * contrast * (grey + saturation * (identity - grey) @ turn)
        level = brightness * (1 - contrast) * grey
        matrix, level = (send(each, x.device) for each in (matrix, level))
        pixels = x.flatten(2)
        return torch.baddbmm(level @ pixels.mean(2, keepdim=True), matrix, pixels).clamp(0, 1).view(x.shape)


def relight(x: Tensor, strength: float) -> Tensor:
    """Another exposure, gamma and white balance for each image. Strength 1 reaches from dusk to glare."""
    count = len(x)
    gamma = _factor(count, 2**strength).view(count, 1, 1, 1)
    gain = 2 ** (strength * _uniform(count, -1.5, 0.5)).view(count, 1, 1, 1)
    gain = gain * _factor(3 * count, 1.15**strength).view(count, 3, 1, 1)
    gamma, gain = (send(each, x.device) for each in (gamma, gain))
    return (x.pow(gamma) * gain).clamp(0, 1)


def crop_pair(
    image: Tensor, mask: Tensor | None, size: tuple[int, int], zoom: float, focus: bool, flip: bool
) -> tuple[Tensor, Tensor | None]:
    """A random window of a uint8 image (3, H, W) and its mask, magnified by `zoom` to `size`.

    With `focus` the window holds a pixel of a class drawn evenly from those in the mask, however rare.
    What lies outside a small image repeats its edge and is ignored. Returns floats in [0, 1] and int64.
    """
    pixel = _pixel_of_any_class(mask) if focus and mask is not None else None
    lines = []
    for axis, (length, draw) in enumerate(zip(image.shape[1:], torch.rand(2).tolist(), strict=True)):
        window = max(round(size[axis] / zoom), 1)
        low, high = sorted((0, length - window))
        start = low + int(draw * (high - low + 1)) if pixel is None else (pixel[axis] - int(draw * window))
        line = torch.arange(window, device=image.device)
        lines.append(line + (start.clamp(low, high) if isinstance(start, Tensor) else start))
    rows, columns = lines[0], lines[1].flip(0) if flip else lines[1]
    inner_rows, inner_columns = rows.clamp(0, image.shape[1] - 1), columns.clamp(0, image.shape[2] - 1)
    window_image = image[:, inner_rows[:, None], inner_columns][None].float()
    x = F.interpolate(window_image, size, mode="bilinear", antialias=zoom < 1)[0].div_(255).clamp_(0, 1)
    if mask is None:
        return x, None
    outside = (rows != inner_rows)[:, None] | (columns != inner_columns)
    window_mask = mask[inner_rows[:, None], inner_columns].masked_fill(outside, IGNORE)
    return x, F.interpolate(window_mask[None, None].float(), size, mode="nearest-exact")[0, 0].long()


def _pixel_of_any_class(mask: Tensor) -> tuple[Tensor, Tensor]:
    """A large mask is searched on a randomly shifted grid."""
    step = min(math.ceil(math.sqrt(mask.numel() / _MOST_CANDIDATES)), *mask.shape)
    top, left = torch.randint(step, (2,)).tolist()
    grid = mask[top::step, left::step]
    numbers = grid.flatten().long().clamp(min=-1) + 1
    counts = torch.zeros(torch.iinfo(torch.int16).max + 2, device=mask.device)
    counts.index_add_(0, numbers, torch.ones(len(numbers), device=mask.device))
    # Whole-number weights, since a float sum over so many pixels would lose the small ones.
    weights = ((numbers > 0) * (2**30 / counts[numbers])).long().cumsum(0)
    position = (weights < weights[-1] * torch.rand(()).item()).sum().clamp(max=len(numbers) - 1)
    return top + position // grid.shape[1] * step, left + position % grid.shape[1] * step


def _uniform(count: int, low: float, high: float) -> Tensor:
    return low + (high - low) * torch.rand(count)


def _factor(count: int, most: float) -> Tensor:
    """Between 1 / `most` and `most`, evenly on a log scale."""
    return most ** _uniform(count, -1, 1)
