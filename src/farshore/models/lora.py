"""Low-rank adapters (Hu et al., 2021) through peft. They exist only during training."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from farshore.errors import UsageError, require

_RANK = 8
_ALPHA = 16


def add(blocks: Sequence[nn.Module]) -> None:
    """Give each linear layer and dense convolution of `blocks` an adapter, which starts as no change."""
    peft = require("peft", "lora")
    together = nn.ModuleDict({f"block{number}": block for number, block in enumerate(blocks)})
    if not (targets := [path for path, layer in together.named_modules() if _adaptable(layer)]):
        raise UsageError(
            "--tune lora needs linear or convolutional layers, and this backbone has none. Use --tune all."
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft notes that it transposes GPT-2's layers.
        peft.inject_adapter_in_model(peft.LoraConfig(r=_RANK, lora_alpha=_ALPHA, target_modules=targets), together)


def _adaptable(layer: nn.Module) -> bool:
    if isinstance(layer, nn.Conv2d):
        return layer.groups == 1 and layer.dilation == (1, 1)
    # Subclasses of Linear are left out: nn.MultiheadAttention has one whose weight it reads directly.
    return type(layer) is nn.Linear or type(layer).__name__ == "Conv1D"


def _adapters(module: nn.Module) -> dict[str, Any]:
    return {path: layer for path, layer in module.named_modules() if hasattr(layer, "lora_A")}


@torch.no_grad()
def merged_state(module: nn.Module, state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Part of `module.state_dict()`, as it would be after `merge`."""
    state = dict(state)
    for path, layer in _adapters(module).items():
        for name in layer.state_dict():
            del state[f"{path}.{name}"]
        state |= layer.get_base_layer().state_dict(prefix=f"{path}.")
        state[f"{path}.weight"] = state[f"{path}.weight"] + layer.get_delta_weight("default")
    return state


def merge(module: nn.Module) -> None:
    """Add each adapter to the weight that it adapts, and put the plain layer back."""
    for path, layer in _adapters(module).items():
        layer.merge()
        module.set_submodule(path, layer.get_base_layer())
