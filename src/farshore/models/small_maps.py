"""Convolutions that train faster on a CPU when their maps are tiny, as a ResNet's last ones are on small images."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_MOST_POSITIONS = 64


class SmallMapConv(nn.Conv2d):
    """One matrix product over gathered windows. PyTorch's kernel spends longer reordering the weights at each step."""

    def forward(self, x: Tensor) -> Tensor:
        tiny = self.training and x.is_cpu and x.shape[2] * x.shape[3] <= _MOST_POSITIONS * self.stride[0] ** 2
        shape = self.kernel_size, self.padding, self.dilation, self.groups, self.padding_mode
        if not tiny or shape != ((3, 3), (1, 1), (1, 1), 1, "zeros"):
            return super().forward(x)
        padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
        places = torch.arange(padded.shape[1] * padded.shape[2]).view(padded.shape[1:3])
        windows = places.unfold(0, 3, self.stride[0]).unfold(1, 3, self.stride[1])
        columns = padded.flatten(1, 2).index_select(1, windows.flatten()).view(len(x), *windows.shape[:2], -1)
        return F.linear(columns, self.weight.permute(0, 2, 3, 1).flatten(1), self.bias).permute(0, 3, 1, 2)


def speed_up(model: nn.Module) -> None:
    """Make each plain convolution of `model` a `SmallMapConv`, in place and with the same parameters."""
    for layer in model.modules():
        if type(layer) is nn.Conv2d:
            layer.__class__ = SmallMapConv
