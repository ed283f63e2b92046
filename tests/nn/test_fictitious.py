import torch

from farshore.nn.fictitious import WassersteinAutoencoder, ascend


def test_the_ascent_finds_each_samples_own_maximum():
    torch.manual_seed(0)
    x = torch.randn(6, 5)
    peaks = x + torch.randn(6, 5) * torch.logspace(-3, -1, 6)[:, None]
    found = ascend(x, lambda moved: -(moved - peaks).square().sum(1), steps=40, size=0.05)
    torch.testing.assert_close(found, peaks, atol=1e-3, rtol=0)


def test_steps_are_relative_to_the_input_and_not_to_the_gradient():
    x = torch.full((3, 4), 5.0)
    for scale in (1e-6, 1e6):
        found = ascend(x, lambda moved, scale=scale: scale * moved.sum(1), steps=10, size=0.01)
        torch.testing.assert_close(found, x * 1.1)


def test_padding_stays_zero_and_pixels_stay_in_range():
    tokens = torch.tensor([[[0.9, 0.9], [0.0, 0.0]]])
    found = ascend(tokens, lambda moved: moved.sum((1, 2)), steps=20, size=0.1, unit=True)
    assert found.tolist() == [[[1, 1], [0, 0]]]


def test_the_autoencoder_tells_samples_off_its_data_and_skips_padding():
    torch.manual_seed(0)
    sets = 100 * torch.randn(400, 1, 2) @ torch.randn(2, 12)
    autoencoder = WassersteinAutoencoder(12)
    autoencoder.fit(sets)
    errors = autoencoder(sets)
    assert 5 * errors.mean() < autoencoder(sets.std() * torch.randn_like(sets)).mean()
    torch.testing.assert_close(autoencoder(torch.cat([sets, 0 * sets], 1)), errors)
