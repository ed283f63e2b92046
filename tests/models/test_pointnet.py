import copy

import pytest
import torch
from small_modalities import assert_exports

from farshore.models.pointnet import PointNet, small_pointnet


@pytest.mark.parametrize("build", [PointNet, small_pointnet])
def test_ignores_order_trains_on_one_cloud_and_exports(build):
    torch.manual_seed(0)
    backbone, clouds = build(), torch.randn(3, 16, 3)
    assert backbone(clouds[:1]).isfinite().all()
    backbone.eval()
    assert [each.shape for each in backbone.maps(clouds)] == [(3, block.width, 16) for block in backbone.blocks]
    torch.testing.assert_close(backbone(clouds[:, torch.randperm(16)]), backbone(clouds))
    assert_exports(backbone, clouds[:2], clouds)


def test_penalty_is_the_orthogonality_error_of_the_feature_transform():
    torch.manual_seed(0)
    backbone, clouds, seen = PointNet(), torch.randn(3, 16, 3), []
    backbone(clouds)
    assert backbone.penalty() == 0
    last = backbone.get_submodule("blocks.1.body.0.cloud")[-1]
    torch.nn.init.normal_(last.weight, std=0.01)
    last.register_forward_hook(lambda _, __, output: seen.append(output.view(3, 64, 64)))
    backbone(clouds)
    assert copy.deepcopy(backbone).penalty() is None
    penalty = backbone.penalty()
    expected = sum(torch.linalg.matrix_norm(torch.eye(64) - a @ a.T) ** 2 for a in seen[0]) / 3
    torch.testing.assert_close(penalty, 0.001 * expected)
    assert torch.autograd.grad(penalty, last.weight)[0].any()
    backbone.eval()(clouds)
    assert backbone.penalty() is None
