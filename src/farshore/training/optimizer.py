"""The optimizer of one stage, and its learning-rate schedule."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from farshore.methods.context import Context
from farshore.settings import Schedule, Settings
from farshore.training.group import Group
from farshore.training.precision import MixedPrecision


def lr_factor(schedule: Schedule, warmup: float, step: int, steps: int, drop_at: float = 0.8) -> float:
    done = step / max(steps, 1)
    decay = {
        "constant": 1.0,
        "cosine": (1 + math.cos(math.pi * done)) / 2,
        "poly": (1 - done) ** 0.9,
        "step": 1.0 if done < drop_at else 0.1,
    }[schedule]
    return decay * min(1.0, (step + 1) / (warmup * steps + 1))


class Optimizer:
    """One optimizer serves every update of a step: it skips parameters that have no gradient."""

    def __init__(self, run: Context, settings: Settings, group: Group, precision: MixedPrecision) -> None:
        assert settings.lr and settings.backbone_lr_scale is not None and settings.weight_decay is not None
        self._run, self._settings, self._group = run, settings, group
        self._scaler = precision.scaler
        self._lr = settings.lr * run.stage.lr_scale
        owners: list[tuple[nn.Module, float]] = [(run.net.backbone, settings.backbone_lr_scale), (run.net, 1.0)]
        owners += [(method, method.lr_scale) for method in run.methods]
        scales: dict[nn.Parameter, float] = {}
        for owner, scale in owners:
            for parameter in owner.parameters():
                scales.setdefault(parameter, scale)
        frozen = set() if run.stage.train_backbone else set(run.net.backbone.parameters())
        self.parameters = [parameter for parameter in scales if parameter.requires_grad and parameter not in frozen]
        self._known = set(self.parameters)
        groups = [
            {"params": [parameter for parameter in self.parameters if scales[parameter] == scale], "scale": scale}
            for scale in sorted({scales[parameter] for parameter in self.parameters})
        ]
        inner: torch.optim.Optimizer
        if settings.optimizer == "sgd":
            inner = torch.optim.SGD(groups, self._lr, 0.9, weight_decay=settings.weight_decay, fused=True)
            # Fused SGD creates its momentum buffers only if every parameter has a gradient in the first step.
            for parameter in self.parameters:
                inner.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        else:
            inner = torch.optim.AdamW(groups, self._lr, weight_decay=settings.weight_decay, fused=True)
        self._inner = inner

    def schedule(self) -> None:
        run, settings = self._run, self._settings
        assert settings.schedule and settings.warmup is not None
        run.lr = self._lr * lr_factor(
            run.stage.schedule or settings.schedule, settings.warmup, run.step, run.stage.length, run.stage.drop_at
        )
        for group in self._inner.param_groups:
            group["lr"] = run.lr * group["scale"]

    def apply(self, loss: Tensor, parameters: Sequence[nn.Parameter] | None) -> None:
        moved = self.parameters if parameters is None else [each for each in parameters if each in self._known]
        if not moved:
            return
        self._scaler.scale(loss).backward(inputs=moved)
        self._group.average_gradients(moved)
        self._scaler.step(self._inner)
        self._scaler.update()
        for parameter in moved:
            parameter.grad = None

    def state(self) -> list[dict[str, Tensor]]:
        return [dict(self._inner.state.get(parameter, {})) for parameter in self.parameters]

    def load(self, state: list[dict[str, Tensor]]) -> None:
        for parameter, saved in zip(self.parameters, state, strict=True):
            if saved:
                # Fused kernels need the optimizer's state in the same memory format as its parameter.
                self._inner.state[parameter] = {
                    name: value.to(parameter.device) if name == "step" else torch.empty_like(parameter).copy_(value)
                    for name, value in saved.items()
                }
