"""What the methods that act on BatchNorm layers share."""

from torch import nn

from farshore.errors import UsageError
from farshore.methods import Context

ADVICE = "Choose a --backbone such as resnet18.a1_in1k."


def trained_norms(run: Context, action: str) -> dict[str, nn.BatchNorm1d | nn.BatchNorm2d]:
    """Those of the blocks that train, by their path in the network. `action` begins the refusal if there are none."""
    frozen = set(run.net.backbone.frozen().modules())
    norms = {
        path: module
        for path, module in run.net.backbone.named_modules(prefix="backbone")
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d) and module not in frozen
    }
    if not norms:
        raise UsageError(f"{action} BatchNorm layers, and the blocks that train have none. {ADVICE}")
    return norms
