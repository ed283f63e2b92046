import pytest
import torch

from farshore.nn import feature_statistics
from farshore.nn.feature_statistics import MixedDistribution, MixedStyle, PermutedAdaIN, UncertainStyle

LAYERS = [PermutedAdaIN, MixedStyle, UncertainStyle, MixedDistribution]


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(4, 3, 5, 6) * (1 + torch.rand(4, 3, 1, 1)) + torch.randn(4, 3, 1, 1)


@pytest.fixture
def next_is_partner(monkeypatch):
    monkeypatch.setattr(feature_statistics, "_partners", lambda x: torch.arange(len(x)).roll(-1))


def moments(x):
    return torch.stack([x.mean((2, 3)), x.std((2, 3), correction=0)], 1)


def with_share(layer, share):
    layer.shares = lambda x: torch.full((len(x), 1, 1), share)
    return layer


def seeded(layer, x):
    torch.manual_seed(1)
    return layer(x)


@pytest.mark.parametrize("kind", LAYERS)
def test_a_layer_is_the_identity_in_eval_mode_on_one_sample_and_at_no_chance(kind, x):
    for layer, batch in ((kind(1).eval(), x), (kind(1), x[:1]), (kind(0), x)):
        assert layer(batch) is batch and not layer.fired


def test_a_layer_fires_with_its_chance(x):
    layer = MixedStyle(0.25)
    assert 70 < sum(layer(x) is not x for _ in range(400)) < 130


@pytest.mark.parametrize("kind", LAYERS)
def test_layouts_agree(kind, x):
    points = x.flatten(2)
    torch.testing.assert_close(seeded(kind(1), points), seeded(kind(1), x).flatten(2))
    torch.testing.assert_close(seeded(kind(1, "tokens"), points.mT).mT, seeded(kind(1), points))
    vectors = points[:, 0]
    expected = seeded(kind(1), vectors[:, None])[:, 0]
    torch.testing.assert_close(seeded(kind(1, "flat"), vectors), expected)
    torch.testing.assert_close(seeded(kind(1), vectors[..., None, None]).flatten(1), expected)


@pytest.mark.parametrize("kind", LAYERS)
def test_padding_stays_zero_and_does_not_count(kind, x):
    tokens = x.flatten(2).mT * (torch.arange(30) < torch.tensor([30, 7, 1, 0])[:, None])[..., None]
    padded = torch.cat([tokens, torch.zeros(4, 9, 3)], 1).requires_grad_()
    result = seeded(kind(1, "tokens"), padded)
    torch.testing.assert_close(result[:, :30], seeded(kind(1, "tokens"), tokens))
    assert not result[padded == 0].any()
    result.square().sum().backward()
    assert padded.grad.isfinite().all()


@pytest.mark.parametrize("kind", LAYERS)
def test_precision_and_memory_format_are_kept(kind, x):
    assert kind(1)(x.bfloat16()).dtype == torch.bfloat16
    assert kind(1)(x.contiguous(memory_format=torch.channels_last)).is_contiguous(memory_format=torch.channels_last)


def test_padain_takes_the_donors_statistics_and_gives_it_no_gradient(x, next_is_partner):
    y = PermutedAdaIN(1)(x.requires_grad_())
    torch.testing.assert_close(moments(y), moments(x).roll(-1, 0), atol=1e-4, rtol=0)
    y[0].pow(3).sum().backward()
    assert x.grad[0].any() and not x.grad[1:].any()


def test_mixstyle_blends_detached_statistics(x, next_is_partner):
    torch.testing.assert_close(with_share(MixedStyle(1), 0.0)(x), x)
    y = with_share(MixedStyle(1), 0.3)(x.requires_grad_())
    expected = 0.7 * moments(x) + 0.3 * moments(x).roll(-1, 0)
    torch.testing.assert_close(moments(y), expected)
    y.sum().backward()
    torch.testing.assert_close(x.grad, (expected / moments(x))[:, 1, :, None, None].expand_as(x))


def test_dsu_draws_statistics_with_the_batchs_spread(x):
    shifts = torch.stack([moments(UncertainStyle(1)(x + 0)) - moments(x) for _ in range(300)])
    torch.testing.assert_close(shifts.std((0, 1)), moments(x).std(0), rtol=0.1, atol=0)
    same = x[:1].repeat(4, 1, 1, 1)
    assert 0 < (UncertainStyle(1)(same) - same).abs().max() < 0.02


def test_efdmix_gives_the_partners_values_in_its_own_rank_order(x, next_is_partner):
    x = x.flatten(2)
    y = with_share(MixedDistribution(1), 1.0)(x)
    torch.testing.assert_close(y.sort().values, x.sort().values.roll(-1, 0))
    assert torch.equal(y.argsort(), x.argsort())


def test_efdmix_matches_sequences_of_different_lengths_by_quantile(next_is_partner):
    tokens = torch.tensor([[4.0, 1, 3, 2], [20, 10, 0, 0]])[..., None]
    y = with_share(MixedDistribution(1, "tokens"), 1.0)(tokens)
    assert y[..., 0].tolist() == [[20, 10, 20, 10], [4, 2, 0, 0]]
