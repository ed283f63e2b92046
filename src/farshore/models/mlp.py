"""The backbone for anything that is already a vector."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from torch import nn

from farshore.models.backbone import Backbone, Block, Readout
from farshore.models.sparse_linear import SparseLinear


def _split(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else value


_Width = Annotated[int, Field(ge=1, le=8192)]
Hidden = Annotated[tuple[_Width, _Width], BeforeValidator(_split)]
"""An option that holds the widths of both layers: `1000,500`."""


def mlp(inputs: int, hidden: tuple[int, int], dropout: float) -> Backbone:
    """Two flat blocks over (N, inputs)."""
    blocks = [
        Block(nn.Sequential(layer, nn.ReLU(), nn.Dropout(dropout)), "flat", layer.out_features)
        for layer in (SparseLinear(inputs, hidden[0]), nn.Linear(*hidden))
    ]
    return Backbone(blocks, Readout(), hidden[1])
