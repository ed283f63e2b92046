"""Augmentation policies for batches of RGB images, (N, 3, H, W) in [0, 1], with a random draw for each image.

The operations follow PIL's. They take bytes, and one amount per image on the CPU. Images that drew the same
operation go through it together, and no decision waits for the device.
"""

import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn import functional as F

from farshore.nn.tensors import send

Operation = Callable[[Tensor, Tensor], Tensor]
Policy = Mapping[Operation, Callable[[Tensor], Tensor]]
"""Operations, each with the function that turns levels into its amounts."""
_CACHED_PIXELS = 4 * 224**2


def rand_augment(x: Tensor) -> Tensor:
    """FixMatch's strong view (Sohn et al., 2020): two random operations of random strength, then Cutout."""
    return _cutout(_two_operations(x, _COLOR | _GEOMETRY))


def photometric(x: Tensor) -> Tensor:
    """A strong view in which no pixel moves or is hidden, so that a mask still fits."""
    return _two_operations(x, {key: amount for key, amount in _COLOR.items() if key is not identity})


def augmix(x: Tensor, severity: float = 3, width: int = 3) -> Tensor:
    """Hendrycks et al. (2020): each image, blended with `width` chains of one to three operations on it."""
    originals = [image for part in _parts(x, x) for image in to_bytes(part)]
    images = originals * width
    depth = torch.randint(1, 4, (len(images),))
    for link in range(3):
        choice = torch.randint(len(_AUGMIX), depth.shape).masked_fill(depth <= link, -1)
        _apply(images, _AUGMIX, choice, torch.empty(depth.shape).uniform_(0.1, severity) / 10)
    shares = torch.rand(len(x), 1)
    weights = torch.distributions.Dirichlet(torch.ones(width)).sample((len(x),))
    weights = torch.cat([1 - shares, shares * weights], 1) / 255
    mixed = torch.empty_like(x, memory_format=torch.contiguous_format)
    for number, (own, *others) in enumerate(weights.tolist()):
        blend = originals[number].float().mul_(own)
        for chain, weight in zip(images[number :: len(x)], others, strict=True):
            blend.add_(chain, alpha=weight)
        torch.clamp(blend, max=1, out=mixed[number])
    return mixed


def to_bytes(x: Tensor) -> Tensor:
    return _rounded(x * 255).contiguous()


def per_image(values: Tensor, images: Tensor) -> Tensor:
    """(N,) on the CPU as (N, 1, 1, 1) beside the images."""
    return send(values, images.device).view(-1, 1, 1, 1)


def gray(x: Tensor) -> Tensor:
    """Luma, (N, 1, H, W)."""
    return (0.299 * x[:, :1]).add_(x[:, 1:2], alpha=0.587).add_(x[:, 2:], alpha=0.114)


def identity(x: Tensor, _: Tensor) -> Tensor:
    return x


def autocontrast(x: Tensor, _: Tensor) -> Tensor:
    low, high = x.amin((2, 3), keepdim=True), x.amax((2, 3), keepdim=True)
    flat = low == high
    low, high = low.masked_fill(flat, 0), high.masked_fill(flat, 255)
    return (x - low).float().mul_(255 / (high - low)).round_().short().byte()


def equalize(x: Tensor, _: Tensor) -> Tensor:
    planes = x.flatten(2).flatten(0, 1)
    bins = planes.int().add_(256 * torch.arange(len(planes), dtype=torch.int32, device=x.device)[:, None]).flatten()
    if x.is_cpu:
        counts = torch.stack([plane.bincount(minlength=256) for plane in planes])
    else:  # There, bincount waits for the device.
        counts = bins.new_zeros(256 * len(planes)).index_add_(0, bins, torch.ones_like(bins)).view(-1, 256)
    step = (planes.shape[1] - counts.gather(1, planes.amax(1, keepdim=True).long())) // 255
    table = ((counts.cumsum(1) - counts + step // 2) // step.clamp(min=1)).clamp(max=255)
    table = torch.where(step > 0, table, torch.arange(256, device=x.device))
    return table.byte().flatten().index_select(0, bins).view(x.shape)


def posterize(x: Tensor, bits: Tensor) -> Tensor:
    return x & per_image((256 - 2 ** (8 - bits.long())).byte(), x).expand(-1, 1, 1, x.shape[3]).contiguous()


def solarize(x: Tensor, threshold: Tensor) -> Tensor:
    """Invert the values from `threshold`, 1 to 256, up."""
    kept = per_image((threshold - 1).byte(), x)
    return (torch.maximum(x, kept) - kept).clamp_(max=1).mul_(255).bitwise_xor_(x)


def brightness(x: Tensor, factor: Tensor) -> Tensor:
    return _rounded(x * per_image(factor, x))


def color(x: Tensor, factor: Tensor) -> Tensor:
    return _rounded(gray(x.float()).lerp(x.float(), per_image(factor, x)))


def contrast(x: Tensor, factor: Tensor) -> Tensor:
    return _rounded(gray(x.float()).mean((2, 3), keepdim=True).lerp(x.float(), per_image(factor, x)))


def sharpness(x: Tensor, factor: Tensor) -> Tensor:
    result = x.float()
    rows = result[:, :, :-2] + result[:, :, 1:-1] + result[:, :, 2:]
    inner = result[:, :, 1:-1, 1:-1]
    smooth = (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:] + 4 * inner) / 13
    inner.lerp_(smooth, per_image(1 - factor, x))
    return _rounded(result)


def rotate(x: Tensor, degrees: Tensor) -> Tensor:
    """Anticlockwise about the centre."""
    height, width = x.shape[2:]
    cos, sin = degrees.deg2rad().cos(), degrees.deg2rad().sin()
    along, down = torch.stack([cos, sin * width / height], 1), torch.stack([-sin * height / width, cos], 1)
    along, down = (send(each.repeat(1, width)[:, None], x.device) for each in (along, down))
    columns, rows = pixel_centres(x)
    grid = (down * rows).add_(along * columns.repeat_interleave(2)).unflatten(2, (width, 2))
    return F.grid_sample(x.float(), grid, align_corners=False).round_().short().byte()


def shear_x(x: Tensor, slope: Tensor) -> Tensor:
    return _shear(x, slope, -1, -2)


def shear_y(x: Tensor, slope: Tensor) -> Tensor:
    return _shear(x, slope, -2, -1)


def translate_x(x: Tensor, share: Tensor) -> Tensor:
    """By whole pixels, a share of the width."""
    shifts = (share * x.shape[3]).long().tolist()
    return torch.stack([F.pad(image, (-shift, shift)) for image, shift in zip(x, shifts, strict=True)])


def translate_y(x: Tensor, share: Tensor) -> Tensor:
    shifts = (share * x.shape[2]).long().tolist()
    return torch.stack([F.pad(image, (0, 0, -shift, shift)) for image, shift in zip(x, shifts, strict=True)])


def pixel_centres(x: Tensor) -> tuple[Tensor, Tensor]:
    """Of the columns, (W,), and the rows, (H, 1), from -1 to 1 as `grid_sample` counts them."""
    rows, columns = ((2 * torch.arange(size, device=x.device) + 1) / size - 1 for size in x.shape[2:])
    return columns, rows[:, None]


def _shear(x: Tensor, slope: Tensor, along: int, across: int) -> Tensor:
    """Lines that move by the same whole pixels are copied as a band; the rest of the move is a blend in integers."""
    shifts, length = slope[:, None] * (torch.arange(x.shape[across]) + 0.5), x.shape[along]
    margin = math.ceil(shifts.abs().max()) + 1
    moved = []
    for image, starts in zip(F.pad(x, (0, 0) * (-1 - along) + (margin, margin)), shifts.floor().long(), strict=True):
        starts, sizes = (starts + margin).unique_consecutive(return_counts=True)
        bands = zip(image.split(sizes.tolist(), across), starts.tolist(), strict=True)
        moved.append(torch.cat([band.narrow(along, start, length + 1) for band, start in bands], across))
    lines = torch.stack(moved).short()
    near, far = lines.narrow(along, 0, length), lines.narrow(along, 1, length)
    share = send((shifts % 1 * 128).round().short()[:, None].unsqueeze(along), x.device)
    return (far - near).mul_(share).add_(64).bitwise_right_shift_(7).add_(near).byte()


def _rounded(x: Tensor) -> Tensor:
    return x.round_().clamp_(0, 255).short().byte()  # Floats convert to bytes faster by way of integers.


def _parts(rows: Tensor, images: Tensor) -> tuple[Tensor, ...]:
    """An accelerator takes all rows at once; a CPU takes as many as fit its cache."""
    return rows.split(max(1, _CACHED_PIXELS // math.prod(images.shape[-2:]))) if images.is_cpu else (rows,)


def _apply(images: list[Tensor], policy: Policy, choice: Tensor, level: Tensor) -> None:
    """Replace each image by the result of the operation that `choice` numbers; -1 is none."""
    for number, (operation, amount) in enumerate(policy.items()):
        if not len(chosen := (choice == number).nonzero()[:, 0]):
            continue
        for rows, amounts in zip(_parts(chosen, images[0]), _parts(amount(level[chosen]), images[0]), strict=True):
            places = rows.tolist()
            for place, image in zip(places, operation(torch.stack([images[n] for n in places]), amounts), strict=True):
                images[place] = image


def _two_operations(x: Tensor, policy: Policy) -> Tensor:
    images = list(to_bytes(x))
    for _ in range(2):
        _apply(images, policy, torch.randint(len(policy), (len(x),)), torch.rand(len(x)))
    return torch.stack(images).to(x.dtype).div_(255)


def _cutout(x: Tensor) -> Tensor:
    """A grey patch, up to half as wide and high as the image."""
    reach = per_image(torch.rand(len(x)) / 2, x)
    across, down = ((axis - per_image(torch.rand(len(x)) * 2 - 1, x)).abs() < reach for axis in pixel_centres(x))
    return x.masked_fill_(across & down, 0.5)


def _signed(amount: Tensor) -> Tensor:
    return amount * (2 * torch.randint(2, amount.shape) - 1)


_COLOR: dict[Operation, Callable[[Tensor], Tensor]] = {
    **dict.fromkeys((identity, autocontrast, equalize), lambda level: level),
    **dict.fromkeys((brightness, color, contrast, sharpness), lambda level: 0.05 + 0.9 * level),
    posterize: lambda level: 4 + (5 * level).floor(),
    solarize: lambda level: 256 - (256 * level).floor(),
}
_GEOMETRY: dict[Operation, Callable[[Tensor], Tensor]] = {
    rotate: lambda level: _signed(30 * level),
    **dict.fromkeys((shear_x, shear_y, translate_x, translate_y), lambda level: _signed(0.3 * level)),
}
_AUGMIX: Policy = {
    **dict.fromkeys((autocontrast, equalize), lambda level: level),
    posterize: lambda level: 4 - (4 * level).floor(),
    solarize: _COLOR[solarize],
    rotate: lambda level: _signed((30 * level).floor()),
    **dict.fromkeys((shear_x, shear_y), lambda level: _signed(0.3 * level)),
    **dict.fromkeys((translate_x, translate_y), lambda level: _signed(level / 3)),
}
