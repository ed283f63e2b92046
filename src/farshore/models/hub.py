"""Finds a pretrained model's files: in a folder, in the Hugging Face cache, or on the hub."""

import json
import os
import sys
from pathlib import Path

from farshore.console import log
from farshore.errors import UsageError

_PREPROCESSING = ("preprocessor_config.json", "tokenizer.json", "vocab.*", "spiece.model", "sentencepiece*.model")
_WANTED = (
    "config.json",
    "model.safetensors",
    "model-*.safetensors",
    "model.safetensors.index.json",
    "tokenizer*",
    "merges.txt",
    "special_tokens_map.json",
    "added_tokens.json",
    *_PREPROCESSING,
)
_OWN_FOLDER = "Give a local folder that holds config.json and model.safetensors with --backbone PATH."


def locate(name: str) -> Path:
    """The folder of a Hugging Face id, or the folder `name` itself. A cached model needs no network."""
    silence()
    folder = Path(name).expanduser()
    if folder.is_dir():
        if not _has_weights(folder):
            raise UsageError(f"The backbone folder {folder} lacks config.json or safetensors weights. {_OWN_FOLDER}")
        return folder
    if name.startswith((".", "~")) or folder.is_absolute() or len(folder.parts) > 2:
        raise UsageError(f"The backbone folder {name} does not exist. {_OWN_FOLDER}")
    return _fetch(name)


def silence() -> None:
    """Turn off transformers' notes and progress bars, without importing it."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if "transformers" in sys.modules:
        from transformers.utils import logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
    else:
        from huggingface_hub.utils import disable_progress_bars

        disable_progress_bars()


def _fetch(name: str) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    cached = None
    try:
        config = try_to_load_from_cache(name, "config.json")
        if isinstance(config, str) and _has_weights(Path(config).parent):
            cached = Path(config).parent
            if name.startswith("timm/") or any(any(cached.glob(pattern)) for pattern in _PREPROCESSING):
                return cached
        else:
            log.info("Downloading %s", name)
        folder = Path(snapshot_download(name, allow_patterns=list(_WANTED)))
    except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
        if cached:
            return cached
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
        raise UsageError(
            f"The model '{name}' is not cached and cannot be downloaded ({reason}). "
            f"Check the name and the network. {_OWN_FOLDER}"
        ) from None
    if not _has_weights(folder):
        raise UsageError(f"The model '{name}' has no safetensors weights, or could not be downloaded. {_OWN_FOLDER}")
    return folder


def _has_weights(folder: Path) -> bool:
    if not (folder / "config.json").is_file():
        return False
    try:
        shards = json.loads((folder / "model.safetensors.index.json").read_bytes())["weight_map"].values()
    except (OSError, ValueError, KeyError):
        return (folder / "model.safetensors").is_file()
    return all((folder / shard).is_file() for shard in shards)
