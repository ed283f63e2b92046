import pytest
import torch
from torch.nn import functional as F

from farshore.models import sparse_linear
from farshore.models.sparse_linear import SparseLinear
from farshore.testing import check_method


@pytest.mark.parametrize("density", [0, 0.0005, 0.03, 0.5])
def test_values_and_two_derivatives_equal_a_plain_layer(density):
    torch.manual_seed(0)
    layer = SparseLinear(1200, 5).double()
    x = torch.randn(9, 1200, dtype=torch.float64) * (torch.rand(9, 1200) < density)

    def derivatives(y):
        (first,) = torch.autograd.grad(y.tanh().sum(), layer.weight, create_graph=True)
        return y, first, *torch.autograd.grad(first.square().sum(), [layer.weight, layer.bias])

    torch.testing.assert_close(derivatives(layer(x)), derivatives(F.linear(x, layer.weight, layer.bias)))


def test_inputs_that_are_zero_still_get_gradients():
    layer, x = SparseLinear(1200, 5), torch.zeros(2, 1200, requires_grad=True)
    layer(x).sum().backward()
    torch.testing.assert_close(x.grad, layer.weight.sum(0).expand(2, -1))


@pytest.mark.parametrize("method", ["m-ada", "mean-teacher", "mad+dsbf"])
def test_methods_keep_their_contract_on_the_sparse_path(method, monkeypatch):
    monkeypatch.setattr(sparse_linear, "_FEWEST_INPUTS", 0)
    monkeypatch.setattr(sparse_linear, "_MOST_DENSITY", 1)
    check_method(method, "sparse", **{"m-ada.steps": 2, "dsbf.bottleneck": 16})
