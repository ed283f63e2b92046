import numpy as np
import pytest
import torch
from PIL import Image as Picture
from tiny_vision import index_of

from farshore.modalities.image.augment import blur, colour_jitter, invert, resized_crop
from farshore.modalities.image.modality import Image
from farshore.settings import Settings


def image_type(**options):
    return Image(Settings(backbone="convnet", image_size=16, options={"image": options}))


def noise(path, width, height):
    Picture.fromarray(np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)).save(path)
    return path


@pytest.mark.parametrize("threads", [1, 3])
def test_decoding_resizes_whole_images_in_order(tmp_path, monkeypatch, threads):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    paths = [noise(tmp_path / f"{n}.png", 5 + n, 30) for n in range(70)]
    image = image_type()
    decoded = image.decode(index_of(paths))
    expected = np.stack([Picture.open(path).resize((16, 16), Picture.Resampling.BICUBIC) for path in paths])
    assert np.array_equal(decoded.permute(0, 2, 3, 1), expected)
    x = image.inputs(decoded)
    assert x.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(x, decoded / 255)


def test_check_names_every_unreadable_file(tmp_path):
    good, cut, empty = (noise(tmp_path / name, 200, 200) for name in ("good.jpg", "cut.jpg", "empty.png"))
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    empty.write_bytes(b"")
    problems = image_type().check(index_of([cut, good, empty]))
    assert [(problem.where, problem.fatal) for problem in problems] == [("cut.jpg", True), ("empty.png", True)]


def test_crops_keep_their_share_and_shape_and_half_are_mirrored():
    torch.manual_seed(0)
    ramp = (torch.arange(64) + 0.5) / 64
    x = torch.stack([ramp.expand(64, 64), ramp[:, None].expand(64, 64), torch.zeros(64, 64)]).expand(300, 3, 64, 64)
    crops = resized_crop(x, 0.5, flip=True)
    width = (crops[:, 0, 0, -2] - crops[:, 0, 0, 1]) * 64 / 61
    height = (crops[:, 1, -2, 0] - crops[:, 1, 1, 0]) * 64 / 61
    area, aspect = width.abs() * height, width.abs() / height
    assert 0.499 < area.min() < 0.52 and 0.98 < area.max() < 1.001
    assert 0.749 < aspect.min() < 0.8 and 1.25 < aspect.max() < 1.334
    assert 0.4 < (width < 0).float().mean() < 0.6


def test_augmentation_can_be_turned_off_and_repeats_under_a_seed():
    samples = torch.randint(256, (4, 3, 16, 16), dtype=torch.uint8)
    torch.testing.assert_close(image_type(flip=False, crop_area=1).augment(samples, None)[0], samples / 255)
    image, views = image_type(jitter=0.4, hue=0.4, greyscale=0.1, strong=True, rotate=30, invert=0.5), []
    for seed in 0, 0, 1:
        torch.manual_seed(seed)
        views.append(image.perturb(image.augment(samples, None)[0], strong=True))
    assert torch.equal(views[0], views[1]) and not torch.equal(views[0], views[2])
    assert views[0].min() >= 0 and views[0].max() <= 1


def test_colour_jitter_equals_its_three_steps_one_image_at_a_time():
    from torchvision.transforms.v2 import functional as tv

    x = 0.3 + 0.2 * torch.rand(5, 3, 6, 7)
    torch.manual_seed(0)
    factors = (0.7 + 0.6 * torch.rand(15)).view(3, 5).T.tolist()
    torch.manual_seed(0)
    for image, result, (brightness, contrast, saturation) in zip(x, colour_jitter(x, 0.3), factors, strict=True):
        expected = tv.adjust_saturation(
            tv.adjust_contrast(tv.adjust_brightness(image, brightness), contrast), saturation
        )
        torch.testing.assert_close(result, expected, atol=1e-3, rtol=0)


def test_greyscale_drops_colour_and_hue_spares_grey():
    grey = colour_jitter(torch.rand(4, 3, 5, 5), 0, greyscale=1)
    torch.testing.assert_close(grey, grey[:, :1].expand_as(grey))
    torch.testing.assert_close(colour_jitter(grey, 0, hue=0.5), grey)
    red = torch.tensor([0.7, 0.3, 0.3]).view(1, 3, 1, 1).expand(200, 3, 1, 1)
    assert set(colour_jitter(red, 0, hue=0.5).argmax(1).flatten().tolist()) == {0, 1, 2}


def test_the_fingerprint_follows_the_size_but_not_augmentation():
    images = [image_type(), image_type(jitter=0.4, flip=False), Image(Settings(backbone="convnet", image_size=24))]
    for image in images:
        image.fit(index_of([]))
    assert images[0].fingerprint() == images[1].fingerprint() != images[2].fingerprint()


def test_rotation_is_rigid_and_stays_within_its_angle():
    torch.manual_seed(0)
    columns, rows = torch.meshgrid(torch.arange(24.0), torch.arange(16.0), indexing="xy")
    turned = resized_crop(torch.stack([columns, rows, rows]).expand(200, 3, 16, 24), 1, flip=False, degrees=40)
    across, down = (turned[:, :2, 8, 12] - turned[:, :2, 8, 11]).T
    torch.testing.assert_close(across.hypot(down), torch.ones(200), atol=1e-4, rtol=0)
    angles = down.atan2(across).rad2deg()
    assert -40.01 < angles.min() < -37 and 37 < angles.max() < 40.01


def test_blur_is_gaussian_with_a_width_for_each_image_and_inversion_has_its_chance():
    from scipy.ndimage import gaussian_filter

    torch.manual_seed(0)
    x, sigmas = torch.rand(3, 3, 9, 12), [0.0, 0.6, 1.2]
    for image, result, sigma in zip(x, blur(x, torch.tensor(sigmas)), sigmas, strict=True):
        expected = gaussian_filter(image, sigma, mode="nearest", radius=3, axes=(1, 2))
        np.testing.assert_allclose(result, expected, atol=1e-5)
    assert 0.2 < invert(torch.zeros(400, 3, 1, 1), 0.25).mean() < 0.3


def test_a_standardizing_network_ignores_each_images_gain_and_offset(tmp_path):
    torch.manual_seed(0)
    x, plain, standardizing = torch.rand(2, 3, 16, 16), image_type(), image_type(standardize=True)
    changed = x * torch.tensor([0.5, 0.8, 0.6]).view(3, 1, 1) + torch.tensor([0.1, 0.2]).view(2, 1, 1, 1)
    gaps = [
        (net(x) - net(changed)).norm() / net(x).norm() for net in (e.encoder().eval() for e in (plain, standardizing))
    ]
    assert gaps[0] > 0.05 and gaps[1] < 0.005
    assert plain.fingerprint() != standardizing.fingerprint()
