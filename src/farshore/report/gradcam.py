"""Grad-CAM (Selvaraju et al., 2017): which parts of an image speak for the predicted class."""

import time
from typing import Any

import torch
from torch import Tensor

from farshore.models.network import Network
from farshore.report.subject import Omitted, Subject, draw, in_turns
from farshore.training.reader import channels_last

_FEW, _MANY = 6, 24
_SECONDS = 1.5
_SMALLEST_SIDE = 3


def collect_gradcam(subject: Subject) -> list[dict[str, Any]] | None:
    model, asked = subject.model, subject.asks("gradcam")
    if model.dense or "pixels" not in model.modality.traits:
        if "gradcam" in subject.settings.figures:
            raise Omitted("Grad-CAM is drawn only for images with one label each.")
        return None
    most, items, started = _MANY if asked else _FEW, [], time.monotonic()
    by_domain = [[(name, row) for row in draw(len(each.index), most)] for name, each in subject.shown.items()]
    for number, (domain, row) in enumerate(in_turns(by_domain, most)):
        index, predicted = subject.shown[domain].index.take([row]), int(subject.shown[domain].logits[row].argmax())
        x = channels_last(model.modality.inputs(model.modality.decode(index)).to(model.device))
        heat = grad_cam(model.net, x, predicted)
        item = {"domain": domain, "name": index.meta["name"].iloc[0], "truth": index.meta["label"].iloc[0]}
        item |= {"predicted": model.classes[predicted], "heat": heat.cpu().double().round(decimals=3).tolist()}
        item["image"] = subject.analysis.write_image(f"gradcam-{number}", model.modality.preview(index)[0])
        items.append(item)
        if not asked and time.monotonic() - started > _SECONDS:
            break
    return items


def grad_cam(net: Network, x: Tensor, label: int) -> Tensor:
    """A map (h, w) in [0, 1] for one image (1, 3, H, W), through frozen blocks too.

    It is taken at a convolutional network's last map of some size, or at a transformer's final tokens. Class tokens
    and standardized features add a constant of no meaning, so there the map shows what is above its mean.
    """
    backbone, maps = net.backbone, []
    with torch.no_grad():
        for block in backbone.blocks:
            maps.append(x := block(x))
        tokens = backbone.readout.positions(x) if x.ndim == 3 else None
    sites = [n for n, each in enumerate(maps) if each.ndim == 4 and min(each.shape[2:]) >= _SMALLEST_SIDE]
    if tokens is None and not sites:
        raise Omitted("Grad-CAM needs a map of features, which this backbone does not expose.")
    with torch.enable_grad():
        if tokens is not None:
            activations = tokens.clone().requires_grad_()
            pooled = activations.mean((2, 3))
        else:
            activations = maps[sites[-1]].clone().requires_grad_()
            maps[sites[-1] :] = [activations.clone()]
            for block in list(backbone.blocks)[len(maps) :]:
                maps.append(block(maps[-1]))
            pooled = backbone.readout(maps)
        (gradient,) = torch.autograd.grad(net.head(net.neck(net.standardize(pooled)))[0, label], activations)
    heat = (gradient.mean((2, 3), keepdim=True) * activations.detach()).sum(1)[0]
    heat = (heat - heat.mean() if tokens is not None or backbone.tune == "head" else heat).relu()
    return heat / heat.max().clamp(min=1e-12)
