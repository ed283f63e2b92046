"""A backbone is a sequence of blocks and a readout, so that it can be cut, cached and edited."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Literal

import torch
from torch import Tensor, nn

from farshore.machine import find_device, has_bfloat16
from farshore.models import lora
from farshore.settings import Settings, Tune

Layout = Literal["channels", "tokens", "flat"]
"""(N, C, *positions); (N, L, C) with all-zero rows as padding; (N, C)."""
_FEWEST_BFLOAT16_WEIGHTS = 5_000_000
"""A smaller backbone takes too little time to give up digits for."""


class Block(nn.Module):
    """One stage of a backbone. `layout` and `width` describe its output.

    A first block that takes token ids passes float input through, so that methods can perturb embeddings.
    """

    def __init__(self, body: nn.Module, layout: Layout, width: int) -> None:
        super().__init__()
        self.body, self.layout, self.width = body, layout, width

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x)


class Readout(nn.Module):
    """Turns the blocks' outputs into features: (N, D), or (N, D, h, w) for segmentation."""

    def forward(self, maps: list[Tensor]) -> Tensor:
        return maps[-1]

    def positions(self, last: Tensor) -> Tensor | None:
        """Features per position of an image, (N, D, h, w), whose mean is the readout; or None."""
        return None


class Backbone(nn.Module):
    """Deep backbones are a stem and four stages, as a ResNet is; `--tune last` trains the final block.

    Everything before `cut` is frozen, computed once by `prefix` and cached; `forward` starts at the cut.
    `dilations` asks for DeepLab-V2's classifier.
    """

    def __init__(self, blocks: Sequence[Block], readout: Readout, width: int, dilations: Sequence[int] = ()) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(blocks)
        self.readout, self.width, self.dilations = readout, width, tuple(dilations)
        self.after = nn.ModuleList(nn.Sequential() for _ in blocks)
        """Layers that methods insert after each block, for training only."""
        self.tune: Tune = "all"
        """Under `--tune lora` it is `all`, since every block runs at each step, and `adapters` is set."""
        self.cut, self.adapters = 0, False
        self.precision = "32"
        """Of the frozen prefix: `32` or `bf16`. A data type that calls `choose_precision` saves it with the run."""

    def block(self, number: int) -> Block:
        block = self.blocks[number]
        assert isinstance(block, Block)
        return block

    def set_tune(self, tune: Tune) -> None:
        """Adapters that it had are merged into its weights."""
        if self.adapters:
            lora.merge(self)
            self.requires_grad_(True)
        self.adapters = tune == "lora"
        if self.adapters:
            lora.add(list(self.requires_grad_(False).blocks)[1:] or list(self.blocks))
        self.tune = "all" if self.adapters else tune
        self.cut = {"all": 0, "last": len(self.blocks) - 1, "head": len(self.blocks)}[self.tune]
        self.frozen().requires_grad_(False)
        self.train(self.training)

    def choose_precision(self, settings: Settings) -> str:
        """bfloat16 for the frozen prefix where it was asked for, or where the device is faster with it."""
        large = sum(weight.numel() for weight in self.parameters()) >= _FEWEST_BFLOAT16_WEIGHTS
        pays = settings.precision == "auto" and large and has_bfloat16(find_device(settings.device).type)
        self.precision = "bf16" if pays or settings.precision == "bf16" else "32"
        return self.precision

    def frozen(self) -> nn.ModuleList:
        """The modules of the prefix."""
        return nn.ModuleList([*list(self.blocks)[: self.cut], *([self.readout] if self.tune == "head" else [])])

    def train(self, mode: bool = True) -> "Backbone":
        self.training = mode
        for number, block in enumerate(self.blocks):
            if block.training != (mode and number >= self.cut):
                block.train(mode and number >= self.cut)
        self.readout.train(mode and self.tune != "head")
        self.after.train(mode)
        return self

    def sites(self) -> range:
        """The blocks after which an inserted layer acts."""
        return range(0) if self.tune == "head" else range(max(self.cut - 1, 0), len(self.blocks))

    def prefix(self, x: Tensor, bfloat16: bool = False) -> Tensor:
        """From a model input to the input of `forward`. The readout and the result have 32 bits in any case."""
        maps = []
        with torch.autocast(x.device.type, torch.bfloat16) if bfloat16 else nullcontext():
            for block in list(self.blocks)[: self.cut]:
                x = block(x)
                maps.append(x)
        if bfloat16 and maps:
            x = maps[-1] = x.float()
        return self.readout(maps) if self.tune == "head" else x

    def maps(self, x: Tensor) -> list[Tensor]:
        """The outputs of the blocks from the cut on; none under `--tune head`."""
        maps = []
        for number in self.sites():
            if number >= self.cut:
                maps.append(self.after[number](self.blocks[number](x)))
                x = maps[-1]
            else:
                x = self.after[number](x)
        return maps

    def forward(self, x: Tensor) -> Tensor:
        return x if self.tune == "head" else self.readout(self.maps(x))

    def penalty(self) -> Tensor | None:
        """A loss that the architecture itself asks for after a training pass, such as PointNet's."""
        return None
