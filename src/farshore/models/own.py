"""A user's module as the backbone for vectors or point clouds."""

import copy
from pathlib import Path

import torch
from torch import Tensor, nn

from farshore.errors import UsageError
from farshore.files import read_json, write_json
from farshore.models.backbone import Backbone, Block, Readout
from farshore.nn.portable import NotPortableError, describe, rebuild

_FILE = "module.json"


def wrap(module: nn.Module, *shape: int) -> Backbone:
    """A copy of `module`, which maps (N, *shape) to features (N, D), as one block."""
    module = copy.deepcopy(module).cpu().eval()
    wanted = f"The backbone module must map inputs of shape (N, {', '.join(map(str, shape))}) to features (N, D)"
    try:
        with torch.no_grad():
            features = module(torch.zeros(2, *shape))
    except (RuntimeError, ValueError, TypeError, IndexError) as error:
        raise UsageError(f"{wanted}, but failed: {error}. A first layer of nn.LazyLinear fits any width.") from error
    if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 2:
        found = tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
        raise UsageError(f"{wanted}, but gave {found} for N = 2. End it with a layer that pools or flattens.")
    return Backbone([Block(module.train(), "flat", features.shape[1])], Readout(), features.shape[1])


def save(module: nn.Module | None, folder: Path) -> None:
    """Record that the run has such a module, and its layers if they are all PyTorch's own."""
    if module is not None:
        try:
            write_json(folder / _FILE, describe(module))
        except NotPortableError:
            write_json(folder / _FILE, None)


def restore(module: nn.Module | None, folder: Path) -> nn.Module | None:
    """The run's module, if it has one: the one given again, or else the one recorded."""
    if not (folder / _FILE).is_file():
        return None
    if module is not None:
        return module
    if (description := read_json(folder / _FILE)) is None:
        raise UsageError(
            "This run's backbone is your own module, whose code is not saved in the run. "
            "Pass it again in Python: farshore.load(run, backbone=module)."
        )
    return rebuild(description)
