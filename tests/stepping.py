"""Drive a method's updates by hand, on a context from `farshore.testing.toy_context`."""

import torch

from farshore.console import log


def apply(update, run, lr=0.1):
    """Take a plain gradient step, and return the names of the parts that it moved."""
    parts = {"backbone": run.net.backbone, "neck": run.net.neck, "head": run.net.head}
    parts |= {name: part for method in run.methods for name, part in method.named_children()}
    owners = {p: name for name, part in parts.items() for p in part.parameters() if p.requires_grad}
    parameters = list(owners if update.parameters is None else update.parameters)
    moved = set()
    gradients = torch.autograd.grad(update.loss, parameters, allow_unused=True)
    for parameter, gradient in zip(parameters, gradients, strict=True):
        if gradient is not None and gradient.any():
            parameter.data -= lr * gradient
            moved.add(owners[parameter])
    return moved


def pin(pool, rows=None):
    """Make every draw from `pool` the same batch, and return it."""
    rows = torch.arange(len(pool)) if rows is None else rows
    pool.draw = lambda size=None: pool.fetch(rows, augment=False)
    return pool.draw()


def warnings_of(monkeypatch):
    """A list that fills with the warnings given from now on."""
    given = []
    monkeypatch.setattr(log, "warning", lambda message, *values: given.append(message % values))
    return given
