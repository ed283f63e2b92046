import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps
from torch.nn import functional as F

from farshore.nn import image_ops as ops

HEIGHT, WIDTH = 40, 48


def pictures(count):
    torch.manual_seed(0)
    return 0.1 + 0.8 * F.interpolate(torch.rand(count, 3, 6, 6), (HEIGHT, WIDTH), mode="bilinear")


def affine(image, *matrix):
    return image.transform(image.size, Image.AFFINE, matrix, Image.BILINEAR)


IN_PIL = {
    ops.autocontrast: ((0, 0), lambda image, _: ImageOps.autocontrast(image)),
    ops.equalize: ((0, 0), lambda image, _: ImageOps.equalize(image)),
    ops.posterize: ((3, 8), ImageOps.posterize),
    ops.solarize: ((1, 100, 256), ImageOps.solarize),
    ops.brightness: ((0.1, 0.9), lambda image, f: ImageEnhance.Brightness(image).enhance(f)),
    ops.color: ((0.1, 0.9), lambda image, f: ImageEnhance.Color(image).enhance(f)),
    ops.contrast: ((0.1, 0.9), lambda image, f: ImageEnhance.Contrast(image).enhance(f)),
    ops.sharpness: ((0.1, 0.9), lambda image, f: ImageEnhance.Sharpness(image).enhance(f)),
    ops.rotate: ((-20, 7), lambda image, degrees: image.rotate(degrees, Image.BILINEAR)),
    ops.shear_x: ((-0.3, 0.11), lambda image, s: affine(image, 1, s, 0, 0, 1, 0)),
    ops.shear_y: ((-0.3, 0.11), lambda image, s: affine(image, 1, 0, 0, s, 1, 0)),
    ops.translate_x: ((-0.3, 0.11), lambda image, s: affine(image, 1, 0, int(s * WIDTH), 0, 1, 0)),
    ops.translate_y: ((-0.31, 0.11), lambda image, s: affine(image, 1, 0, 0, 0, 1, int(s * HEIGHT))),
}


@pytest.mark.parametrize("operation", IN_PIL, ids=lambda operation: operation.__name__)
def test_an_operation_matches_pil(operation):
    amounts, in_pil = IN_PIL[operation]
    images = ops.to_bytes(pictures(len(amounts)))
    results = operation(images, torch.tensor(amounts, dtype=torch.float32))
    for image, amount, result in zip(images, amounts, results, strict=True):
        expected = np.array(in_pil(Image.fromarray(image.permute(1, 2, 0).numpy()), amount), dtype=int)
        wrong = np.abs(result.permute(1, 2, 0).numpy() - expected) > 1.5
        # PIL cuts the edge of a warped image sharply where ours fades over one pixel.
        assert wrong.mean() <= (0.06 if operation in (ops.rotate, ops.shear_x, ops.shear_y) else 0)


@pytest.mark.parametrize("operation", [ops.autocontrast, ops.equalize])
def test_a_blank_image_stays_as_it_is(operation):
    blank = torch.full((1, 3, 8, 8), 77, dtype=torch.uint8)
    assert torch.equal(operation(blank, torch.zeros(1)), blank)


@pytest.mark.parametrize("policy", [ops.rand_augment, ops.photometric, ops.augmix])
def test_a_policy_draws_per_image_repeats_under_a_seed_and_keeps_its_input(policy):
    x = pictures(1).repeat(32, 1, 1, 1).contiguous(memory_format=torch.channels_last)
    before, results = x.clone(), []
    for _ in range(2):
        torch.manual_seed(1)
        results.append(policy(x))
    assert torch.equal(*results) and torch.equal(x, before)
    assert results[0].shape == x.shape and 0 <= results[0].min() <= results[0].max() <= 1
    assert len(results[0].unique(dim=0)) > 24


def test_photometric_moves_no_pixel():
    x = torch.full((64, 3, 16, 16), 0.2)
    x[:, :, 4:12, 4:12] = 0.7
    y = ops.photometric(x)
    assert torch.equal(y, y.flip(2)) and torch.equal(y, y.flip(3))


def test_augmix_is_a_convex_blend(monkeypatch):
    monkeypatch.setattr(ops, "_AUGMIX", {ops.identity: lambda level: level})
    x = ops.to_bytes(pictures(8)) / 255
    torch.testing.assert_close(ops.augmix(x), x)
