"""Trees of tensors and plain values in one safetensors file, so that nothing is ever unpickled."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from farshore.errors import UsageError
from farshore.files import atomic
from farshore.storage.checksums import checksum, damaged

_TENSOR, _CHECKSUM = "__tensor__", "checksum"


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    # Copies, because safetensors refuses tensors that share memory.
    own = {name: value.detach().cpu().clone(memory_format=torch.contiguous_format) for name, value in tensors.items()}
    if metadata is not None:
        # As a tensor, because safetensors writes several keys of metadata in a random order.
        own[_CHECKSUM] = torch.tensor(int(_checksum(own, metadata), 16))
    with atomic(path) as temporary:
        temporary.touch()
        mode = temporary.stat().st_mode
        try:
            save_file(own, temporary, metadata)
        except SafetensorError as error:
            raise OSError(f"Cannot write {path}: {error}") from None
        temporary.chmod(mode)  # safetensors would leave it readable by its owner alone.


def load_tensors(path: Path) -> dict[str, Tensor]:
    return _read(path)[0]


def save_tree(path: Path, tree: Any) -> None:
    tensors: dict[str, Tensor] = {}

    def stand_in(value: Any) -> dict[str, str]:
        if not isinstance(value, Tensor):
            raise TypeError(f"A checkpoint holds tensors, numbers, strings, lists and dicts, not {type(value)}.")
        tensors[name := str(len(tensors))] = value
        return {_TENSOR: name}

    text = json.dumps(tree, default=stand_in)
    save_tensors(path, tensors, {"tree": text})


def load_tree(path: Path) -> Any:
    tensors, metadata = _read(path)
    if (stored := tensors.pop(_CHECKSUM, None)) is not None and int(stored) != int(_checksum(tensors, metadata), 16):
        raise UsageError(f"{path} is damaged: its checksum does not match. Delete it, and repeat the command.")
    if "tree" not in metadata:
        raise damaged(path, "it is no checkpoint")
    return json.loads(metadata["tree"], object_hook=lambda node: tensors[node[_TENSOR]] if _TENSOR in node else node)


def _checksum(tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> str:
    values = [tensors[name].reshape(-1).view(torch.uint8).numpy() for name in sorted(tensors) if tensors[name].numel()]
    return checksum([json.dumps(metadata, sort_keys=True).encode(), *values])


def _read(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, "pt") as file:
            # Copies, so that the file may be replaced while they live.
            return {name: file.get_tensor(name).clone() for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise UsageError(f"Cannot read {path}: {error}. Restore it from a copy, or train again.") from None
