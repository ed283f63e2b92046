import math

import pytest
import torch
from torch import nn

from farshore.nn.domain_norm import DomainNorm
from farshore.nn.portable import describe, rebuild

DOMAIN = torch.tensor([0, 1, 0, 1, 1, 0])


def layer_with(mix):
    torch.manual_seed(0)
    layer = DomainNorm(3, 3)
    nn.init.constant_(layer.mean_mix, mix)
    nn.init.constant_(layer.var_mix, mix)
    layer.branch = DOMAIN
    return layer


@pytest.mark.parametrize(("norm", "shape"), [(nn.BatchNorm1d, ()), (nn.BatchNorm1d, (5,)), (nn.BatchNorm2d, (4, 5))])
def test_a_full_batch_share_is_each_domains_own_batchnorm(norm, shape):
    layer = layer_with(math.inf)
    x = (2 * torch.randn(6, 3, *shape) + 1).requires_grad_()
    y, direction = layer(x), torch.randn_like(x)
    expected, plain = torch.empty_like(x), [norm(3), norm(3)]
    for number in (0, 1):
        expected[number == DOMAIN] = plain[number](x[number == DOMAIN])
        layer.branch = number
        torch.testing.assert_close(layer.eval()(x), plain[number].eval()(x))
    torch.testing.assert_close(y, expected)
    gradients = [torch.autograd.grad((each * direction).sum(), x)[0] for each in (y, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
    assert layer.running_mean[2].tolist() == [0] * 3
    assert layer.running_var[2].tolist() == [1] * 3


@torch.no_grad()
def test_the_mix_matches_its_formula():
    layer, x = layer_with(0), torch.randn(6, 3, 4, 4)
    for parameter in layer.parameters():
        parameter.normal_()
    y = layer(x)
    for n, domain in enumerate(DOMAIN):
        for c in range(3):
            own, batch = x[n, c], x[domain == DOMAIN, c]
            w, v = layer.mean_mix[domain].sigmoid(), layer.var_mix[domain].sigmoid()
            mean = w * batch.mean() + (1 - w) * own.mean()
            var = v * batch.var(correction=0) + (1 - v) * own.var(correction=0)
            expected = layer.weight[domain, c] * (own - mean) / (var + 1e-5).sqrt() + layer.bias[domain, c]
            torch.testing.assert_close(y[n, c], expected)


def test_flat_input_takes_instance_statistics_over_its_channels():
    layer, x = layer_with(-math.inf), torch.randn(6, 3)
    torch.testing.assert_close(layer(x), nn.functional.layer_norm(x, (3,)))


def test_a_lone_flat_sample_uses_and_keeps_the_running_statistics():
    layer, x = layer_with(math.inf), torch.randn(3, 3)
    layer.branch = torch.tensor([0, 0, 1])
    torch.testing.assert_close(layer(x)[2], x[2], atol=1e-4, rtol=1e-4)
    assert layer.running_var[1].tolist() == [1] * 3


def test_it_can_be_described_and_rebuilt():
    layer, x = DomainNorm(3, 2, activation=nn.ReLU()).eval(), torch.randn(2, 3, 4)
    assert torch.equal(rebuild(describe(layer)).eval()(x), layer(x))
    assert layer(x).min() == 0
