import numpy as np
import pytest
import torch
from small_modalities import assert_restores, fitted, index_of, model_inputs, restored
from torch import nn

from farshore.errors import UsageError
from farshore.modalities.points.modality import Points
from farshore.modalities.sparse.modality import Sparse
from farshore.modalities.table.modality import Table
from farshore.modalities.text.modality import Text

DATA = {
    Table: index_of(x=np.arange(10.0), y=np.arange(10.0) % 3),
    Sparse: index_of(indices=[np.array([0, 2]), np.array([1])], values=[np.ones(2), np.ones(1)]),
    Text: index_of(text=["good film", "bad book"]),
    Points: index_of(source=[np.eye(3), np.arange(12.0).reshape(4, 3)]),
}


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


@pytest.mark.parametrize("kind", DATA)
def test_plain_layers_are_saved(kind, tmp_path):
    modality, backbone = fitted(kind, DATA[kind], "custom", nn.Sequential(nn.Flatten(), nn.LazyLinear(5)))
    assert backbone.width == 5 and modality.tunes() == ("all",)
    assert_restores(modality, backbone, DATA[kind], tmp_path)


def test_own_code_must_be_given_again(tmp_path):
    modality, backbone = fitted(Table, DATA[Table], "custom", Doubled(2, 4))
    with pytest.raises(UsageError, match="backbone=module"):
        restored(modality, backbone, tmp_path)
    x = model_inputs(modality, DATA[Table])
    assert torch.equal(restored(modality, backbone, tmp_path, Doubled(2, 4))[1](x), backbone(x))


@pytest.mark.parametrize("module", [nn.Linear(7, 4), nn.Flatten(0)])
def test_a_misfit_is_told_the_shape(module):
    with pytest.raises(UsageError, match=r"shape \(N, 2\)"):
        fitted(Table, DATA[Table], "custom", module)
