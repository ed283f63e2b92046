"""From what users give as a model to a `ForeignModel`."""

import os
from pathlib import Path
from typing import Any

import torch

from farshore.errors import UsageError
from farshore.wrapping.base import ForeignModel
from farshore.wrapping.code import Code, import_model, is_address
from farshore.wrapping.columns import PREFIX, AnswerColumns
from farshore.wrapping.onnx_file import OnnxFile
from farshore.wrapping.pretrained import Pretrained

KINDS: dict[str, type[ForeignModel]] = {each.kind: each for each in (Code, AnswerColumns, OnnxFile, Pretrained)}


def open_model(model: Any, device: torch.device) -> ForeignModel:
    if not isinstance(model, str | os.PathLike):
        return Code(model)
    name = os.fspath(model)
    path = Path(name).expanduser()
    if name.startswith(PREFIX):
        return AnswerColumns(name)
    if is_address(name):
        return Code(import_model(name), path.name)
    if path.suffix.lower() == ".onnx":
        return OnnxFile(path, path.name)
    if path.is_file() or path.suffix.lower() == ".py":
        raise UsageError(
            f"{name} is no ONNX file, and a pickle is never opened. Load the model in a Python file, and give "
            "FILE.py:NAME, where NAME is its variable there."
        )
    found = Pretrained.find(name, device)
    found.name = path.resolve().name if path.is_dir() else name
    return found
