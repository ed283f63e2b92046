import colorsys
import io

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from torch.nn import functional as F

from farshore.nn import corruptions
from farshore.nn.corruptions import CORRUPTIONS, corrupt


def pictures(count, height, width):
    torch.manual_seed(0)
    coarse = F.interpolate(torch.rand(count, 3, 9, 9), (height, width), mode="bilinear")
    return ((0.8 * coarse + 0.2 * torch.rand(count, 1, height, width)) * 255).round() / 255


def test_there_are_22_corruptions_of_five_severities():
    assert [len(set(strengths)) for strengths in CORRUPTIONS.values()] == [5] * 22


@pytest.mark.parametrize("function", CORRUPTIONS, ids=lambda function: function.__name__)
@pytest.mark.parametrize("size", [(8, 8), (33, 50)])
def test_every_severity_changes_an_image_of_any_size_and_leaves_the_input(function, size):
    x = pictures(3, *size)
    x[2] = 0
    before = x.clone()
    for strength in CORRUPTIONS[function]:
        y = function(x, *strength)
        assert y.shape == x.shape and y.isfinite().all() and torch.equal(x, before)
        assert (y - x).abs().max() > 0.005


def test_each_image_draws_its_own_corruption_and_a_seed_fixes_them():
    x, results = pictures(1, 32, 32).repeat(24, 1, 1, 1), []
    for _ in range(2):
        torch.manual_seed(1)
        results.append(corrupt(x))
    assert torch.equal(*results) and 0 <= results[0].min() <= results[0].max() <= 1
    assert len(results[0].unique(dim=0)) > 18


def test_results_return_to_their_rows(monkeypatch):
    monkeypatch.setattr(corruptions, "CORRUPTIONS", {lambda x, _: x.flip(3): [(n,) for n in range(5)]})
    x = pictures(9, 8, 8)
    assert torch.equal(corrupt(x), x.flip(3))


def test_blurs_match_scipy():
    x = pictures(1, 224, 230)
    expected = ndimage.gaussian_filter(x.numpy(), (0, 0, 2, 2), mode="nearest", truncate=3)
    np.testing.assert_allclose(corruptions.gaussian_blur(x, 2), expected, atol=1e-5)
    disk = np.clip(3.5 - np.hypot(*np.ogrid[-3:4, -3:4]), 0, 1)
    expected = ndimage.convolve(x.numpy(), disk[None, None] / disk.sum(), mode="nearest")
    np.testing.assert_allclose(corruptions.defocus_blur(x, 3), expected, atol=1e-5)


def test_jpeg_is_close_to_the_codec():
    x, file = pictures(1, 64, 80), io.BytesIO()
    Image.fromarray((x[0] * 255).round().byte().permute(1, 2, 0).numpy()).save(file, "JPEG", quality=10)
    expected = torch.from_numpy(np.array(Image.open(file))).permute(2, 0, 1) / 255
    assert (corruptions.jpeg(x, 10)[0].clamp(0, 1) - expected).abs().mean() < 0.1 * (x[0] - expected).abs().mean()


def test_brightness_and_saturation_match_hsv():
    x = pictures(1, 4, 4)
    x[0, :, 0, 0], x[0, :, 0, 1] = 0, 0.5
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in x[0].flatten(1).T.tolist()]
    brighter = [colorsys.hsv_to_rgb(h, s, min(v + 0.3, 1)) for h, s, v in hsv]
    richer = [colorsys.hsv_to_rgb(h, min(5 * s + 0.1, 1), v) for h, s, v in hsv]
    np.testing.assert_allclose(corruptions.brightness(x, 0.3)[0].flatten(1).T, brighter, atol=1e-4)
    np.testing.assert_allclose(corruptions.saturate(x, 5, 0.1)[0].flatten(1).T, richer, atol=1e-4)


def test_noises_have_their_moments():
    torch.manual_seed(0)
    x = torch.full((1, 3, 100, 100), 0.2)
    photons = corruptions.shot_noise(x, 25) * 25
    assert (photons.mean(), photons.var()) == (pytest.approx(5, rel=0.02), pytest.approx(5, rel=0.05))
    hit = corruptions.impulse_noise(x, 0.2)
    assert [(hit == value).float().mean().item() for value in (0, 1)] == pytest.approx([0.1, 0.1], abs=0.01)


def test_fourier_corruptions_match_numpy():
    x = pictures(1, 224, 224)
    spectrum = np.fft.fft2(x.double().numpy())
    outside = np.fft.ifftshift(np.hypot(*np.ogrid[-112:112, -112:112]) >= 6)
    np.testing.assert_allclose(corruptions.high_pass(x, 0.03), np.abs(np.fft.ifft2(spectrum * outside)), atol=1e-5)
    for result, amplitude, phase in (
        (corruptions.constant_amplitude(x, 0.85), 0.85, np.angle(spectrum)),
        (corruptions.phase_scaling(x, 0.7), np.abs(spectrum), 0.7 * np.angle(spectrum)),
    ):
        expected = (np.fft.ifft2(amplitude * np.exp(1j * phase)).real * 255).astype(int) % 256
        assert (np.abs(result.numpy() * 255 - expected) < 1.5).mean() > 0.999


@pytest.mark.parametrize(("size", "share"), [((37, 50), 0.6), ((32, 32), 0.25), ((3, 9), 0.25)])
def test_pixelate_averages_over_areas_that_need_not_divide_the_image(size, share):
    x = torch.rand(2, 3, *size)
    small = F.interpolate(x, [max(1, int(side * share)) for side in size], mode="area")
    torch.testing.assert_close(corruptions.pixelate(x, share), F.interpolate(small, size, mode="nearest-exact"))
