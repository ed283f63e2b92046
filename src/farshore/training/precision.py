"""Mixed precision: which one a run trains in, and its autocast region."""

import platform

import torch
from torch import nn

from farshore.machine import has_bfloat16
from farshore.models.backbone import Backbone
from farshore.training.job import Job

_FEWEST_WEIGHTS = 2_000_000
"""A smaller network is left in 32 bits on a CPU: it takes little time, and much of that outside its kernels."""
_DTYPES = {"bf16": torch.bfloat16, "16": torch.float16}


def choose_precision(job: Job, device: torch.device) -> str:
    """`32`, `bf16` or `16`, for a run that starts now. A resumed run keeps the precision of its checkpoint."""
    asked = job.settings.precision
    if asked != "auto":
        return "bf16" if asked == "16" and device.type == "cpu" else asked
    if device.type == "cuda":
        return "bf16" if has_bfloat16("cuda") else "16"
    # PyTorch has fast bfloat16 backward passes on x86 only, and a user's own module may not work under autocast.
    capable = device.type == "cpu" and platform.machine().lower() in ("x86_64", "amd64") and has_bfloat16()
    return "bf16" if capable and job.modality.module is None and gains_from_bfloat16(job.backbone) else "32"


def gains_from_bfloat16(backbone: Backbone) -> bool:
    """Whether it is a large convolutional network or transformer that trains whole."""
    if backbone.tune != "all" or sum(weight.numel() for weight in backbone.parameters()) < _FEWEST_WEIGHTS:
        return False
    convolutional = any(isinstance(module, nn.Conv1d | nn.Conv2d) for module in backbone.modules())
    return convolutional or any(block.layout == "tokens" for block in list(backbone.blocks)[1:])


class MixedPrecision:
    """Weights stay in 32 bits. Under float16 the loss is scaled, so that small gradients do not underflow."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.name, self._device = name, device
        self.scaler = torch.amp.GradScaler(device.type, enabled=name == "16")

    def autocast(self) -> torch.autocast:
        """Without the cache of cast weights: a weight that a `no_grad` pass put there would get no gradient."""
        return torch.autocast(self._device.type, _DTYPES.get(self.name), enabled=self.name != "32", cache_enabled=False)
