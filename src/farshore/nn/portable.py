"""Describes a module as JSON and builds it again, so that a saved run needs no pickle and no method's code."""

import importlib
import inspect
from typing import Any

from torch import Tensor, nn

_HOMES = ("torch.nn.modules.", "farshore.nn.")
_NOT_STRUCTURE = ("self", "device", "dtype", "args", "kwargs")


class NotPortableError(TypeError):
    """The module is not made of layers that a saved run can name."""


def describe(module: nn.Module) -> dict[str, Any]:
    """Works for `torch.nn` and `farshore.nn` layers that keep each argument as an attribute of the same name."""
    kind = type(module)
    name = f"{kind.__module__}.{kind.__qualname__}"
    if not name.startswith(_HOMES):
        raise NotPortableError(f"{name} is neither a torch.nn nor a farshore.nn layer")
    if kind is nn.Sequential:
        return {"type": name, "layers": {key: describe(layer) for key, layer in module.named_children()}}
    arguments = {}
    for argument in inspect.signature(kind.__init__).parameters:
        if argument in _NOT_STRUCTURE:
            continue
        if not hasattr(module, argument):
            raise NotPortableError(f"{name} does not keep its argument '{argument}'")
        value = getattr(module, argument)
        if argument == "bias":
            value = isinstance(value, Tensor) or bool(value)
        if isinstance(value, nn.Module):
            value = describe(value)
        elif not isinstance(value, bool | int | float | str | tuple | list | None):
            raise NotPortableError(f"the argument '{argument}' of {name} is not plain data")
        arguments[argument] = value
    return {"type": name, "arguments": arguments}


def rebuild(description: dict[str, Any]) -> nn.Module:
    """The module that `describe` was given, with fresh weights."""
    home, _, name = description["type"].rpartition(".")
    kind = getattr(importlib.import_module(home), name, None) if home.startswith(_HOMES) else None
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise NotPortableError(f"{description['type']} is not a known layer")
    if kind is nn.Sequential:
        sequence = nn.Sequential()
        for key, layer in description["layers"].items():
            sequence.add_module(key, rebuild(layer))
        return sequence
    arguments = description["arguments"]
    return kind(**{key: rebuild(value) if isinstance(value, dict) else value for key, value in arguments.items()})
