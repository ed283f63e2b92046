"""Grad-CAM (Selvaraju et al., 2017): which parts of an image speak for the predicted class, or the likeliest tag."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from farshore.features.reader import channels_last
from farshore.models.backbone import Backbone
from farshore.models.network import Network
from farshore.report.answers import has_tags
from farshore.report.inputs import FigureNotApplicable, FigureOmitted, ReportInputs, interleave, shuffled_rows

_FEW, _MANY = 6, 24
_SECONDS = 1.5
_SMALLEST_SIDE = 3


def collect_gradcam(source: ReportInputs) -> list[dict[str, Any]] | None:
    model, asked = source.model, source.requested("gradcam")
    if model.target.dense or "pixels" not in model.modality.traits:
        raise FigureNotApplicable("Grad-CAM is drawn only for images with one label each.")
    if not (model.target.has_classes or has_tags(model.target)):
        raise FigureNotApplicable("Grad-CAM shows what speaks for a class or a tag, and this model gives neither.")
    source.require_samples()
    most, items, started = _MANY if asked else _FEW, [], time.monotonic()
    by_domain = [
        [(name, row) for row in shuffled_rows(len(each.index), most)] for name, each in source.example_domains.items()
    ]
    for number, (domain, row) in enumerate(interleave(by_domain, most)):
        index, predicted = (
            source.example_domains[domain].index.take([row]),
            int(source.example_domains[domain].outputs[row].argmax()),
        )
        x = channels_last(model.modality.inputs(model.modality.decode(index)).to(model.device))
        heat = grad_cam(model.net, x, predicted)
        item = {"domain": domain, "name": index.meta["name"].iloc[0], "truth": index.meta["label"].iloc[0]}
        item |= {"predicted": model.classes[predicted], "heat": heat.cpu().double().round(decimals=3).tolist()}
        item["image"] = source.analysis.write_image(f"gradcam-{number}", model.modality.preview(index)[0])
        items.append(item)
        if not asked and time.monotonic() - started > _SECONDS:
            break
    return items


def grad_cam(net: Network, x: Tensor, label: int) -> Tensor:
    """A map (h, w) in [0, 1] for one image (1, 3, H, W), through frozen blocks too.

    It is taken at a convolutional network's last map of some size, or at a transformer's final tokens. Class tokens
    and standardized features add a constant of no meaning, so there the map shows what is above its mean.
    """

    def logit(pooled: Tensor) -> Tensor:
        if not (score := net.head(net.neck(net.standardize(pooled)))[0, label]).requires_grad:
            raise FigureNotApplicable("Grad-CAM needs a gradient, and this model's head has none.")
        return score

    backbone = net.backbone
    with torch.no_grad():
        maps = _continued(backbone, [backbone.blocks[0](x)])
        tokens = backbone.readout.positions(maps[-1]) if maps[-1].ndim == 3 else None
    sites = [n for n, each in enumerate(maps) if each.ndim == 4 and min(each.shape[2:]) >= _SMALLEST_SIDE]
    with torch.enable_grad():
        if tokens is not None:
            activations = tokens.clone().requires_grad_()
            (gradient,) = torch.autograd.grad(logit(activations.mean((2, 3))), activations)
        elif sites:
            activations = maps[sites[-1]].clone().requires_grad_()
            pooled = backbone.readout(_continued(backbone, [*maps[: sites[-1]], activations.clone()]))
            (gradient,) = torch.autograd.grad(logit(pooled), activations)
        else:
            activations, gradient = _inside(backbone, x, logit)
    heat = (gradient.mean((2, 3), keepdim=True) * activations.detach()).sum(1)[0]
    heat = (heat if sites and tokens is None and backbone.tune != "head" else heat - heat.mean()).relu()
    return heat / heat.max().clamp(min=1e-12)


def _continued(backbone: Backbone, maps: list[Tensor]) -> list[Tensor]:
    """The outputs of all blocks, given those of the first ones."""
    for block in list(backbone.blocks)[len(maps) :]:
        maps = [*maps, block(maps[-1])]
    return maps


def _inside(backbone: Backbone, x: Tensor, logit: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
    """For a model that is not cut into blocks: the last grid that a normalization layer gives, and its gradient."""
    outputs: list[Tensor] = []

    def keep(_: nn.Module, __: Any, output: Tensor) -> Tensor:
        outputs.append(output)
        return output.clone()  # The next layer may work in place.

    with ExitStack() as hooks:
        for module in backbone.modules():
            if isinstance(module, nn.LayerNorm | nn.RMSNorm | nn.GroupNorm | nn.BatchNorm2d):
                hooks.enter_context(module.register_forward_hook(keep))
        score = logit(backbone.readout(_continued(backbone, [backbone.blocks[0](x.clone().requires_grad_())])))
    for output in reversed(outputs):
        if output.requires_grad and (activations := _grid(output)) is not None:
            (gradient,) = torch.autograd.grad(score, output, retain_graph=True, materialize_grads=True)
            if (slope := _grid(gradient)) is not None and slope.any():  # Only a class token may be read at the end.
                return activations, slope
    raise FigureOmitted("Grad-CAM needs a map of features, and none was found in this backbone.")


def _grid(x: Tensor) -> Tensor | None:
    """(1, C, side, side) from that, from (1, side, side, C), or from tokens that end with the patches."""
    if x.ndim == 3:
        side = math.isqrt(x.shape[1])
        x = x[:, -(side**2) :].unflatten(1, (side, side)).permute(0, 3, 1, 2)
    elif x.ndim == 4 and x.shape[1] == x.shape[2] != x.shape[3]:
        x = x.permute(0, 3, 1, 2)
    return x if x.ndim == 4 and len(x) == 1 and x.shape[2] == x.shape[3] >= _SMALLEST_SIDE else None
