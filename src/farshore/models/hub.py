"""Finds a pretrained model's files: in a folder, in the Hugging Face cache, or on the hub."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from farshore.console import log
from farshore.errors import UsageError, listing
from farshore.files import write_json
from farshore.machine import cache_root
from farshore.models.pins import PINS

_VOCABULARIES = ("tokenizer.json", "tokenizer.model", "vocab.txt", "merges.txt", "spiece.model", "sentencepiece*.model")
_WANTED = (
    "config.json",
    "model.safetensors",
    "model-*.safetensors",
    "model.safetensors.index.json",
    "tokenizer*",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.*",
    *_VOCABULARIES,
    "preprocessor_config.json",
    # The pipeline of sentence-transformers:
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "[0-9]_*/config.json",
    "[0-9]_*/model.safetensors",
)
_OWN_FOLDER = "Give a local folder that holds config.json and model.safetensors with --backbone PATH."


class ModelUnavailableError(UsageError):
    """A model that is not cached and cannot be downloaded."""


def locate(name: str, optional: Sequence[str] = ()) -> Path:
    """The folder of a Hugging Face id, which may end in `@revision`, or the folder `name` itself.

    A cached model needs no network, unless it lacks a file, or another program cached it and may have left out the
    `optional` files.
    """
    folder = Path(name).expanduser()
    if folder.is_dir():
        if not _has_weights(folder):
            raise UsageError(f"The backbone folder {folder} lacks config.json or safetensors weights. {_OWN_FOLDER}")
        return folder
    repository, _, revision = name.partition("@")
    if name.startswith((".", "~")) or folder.is_absolute() or len(Path(repository).parts) > 2:
        raise UsageError(f"The backbone folder {name} does not exist. {_OWN_FOLDER}")
    pinned = PINS[repository].revision if repository in PINS else None
    return _fetch(repository, revision or pinned, optional)


def revision_of(folder: Path) -> str | None:
    """The commit that a folder in the Hugging Face cache holds."""
    return folder.name if folder.parent.name == "snapshots" and re.fullmatch("[0-9a-f]{40}", folder.name) else None


def write_origin(folder: Path, revision: str | None) -> None:
    """Tell a run's `preprocess/` the `name`, `revision` and `licence` of the hub's model that has this commit."""
    if revision:
        pinned = ({"name": name, "licence": pin.licence} for name, pin in PINS.items() if pin.revision == revision)
        known = next(pinned, None) or _json(_receipt(revision))
        origin = {"name": known.get("name"), "revision": revision, "licence": known.get("licence")}
        write_json(folder / "pretrained.json", origin)


def weight_files(folder: Path) -> list[Path]:
    try:
        shards = json.loads((folder / "model.safetensors.index.json").read_bytes())["weight_map"].values()
    except (OSError, ValueError, KeyError):
        shards = ["model.safetensors"]
    return [folder / shard for shard in sorted(set(shards))]


def load_pretrained(kind: Any, folder: Path, unused: str, **arguments: Any) -> Any:
    """A transformers model in 32 bits. Only weights whose names match the pattern `unused` may be missing."""
    with silence():
        model, report = kind.from_pretrained(
            folder,
            use_safetensors=True,
            trust_remote_code=False,
            dtype="float32",
            output_loading_info=True,
            **arguments,
        )
    refuse_missing([key for key in report["missing_keys"] if not re.search(unused, key)], folder)
    return model


def refuse_missing(missing: Sequence[str], folder: Path) -> None:
    if missing:
        raise UsageError(
            f"The weights in {folder} lack {min(missing)} ({len(missing):,} missing in all): they do not belong to its "
            "config.json, or their names have a prefix such as _orig_mod. Save the plain model with save_pretrained."
        )


@contextmanager
def silence() -> Iterator[None]:
    """Turn off transformers' notes and progress bars for a while."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    with _without_download_bars():
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            yield
        finally:
            logging.set_verbosity(verbosity)
            if bars:
                logging.enable_progress_bar()


@contextmanager
def _without_download_bars() -> Iterator[None]:
    from huggingface_hub import utils

    disabled = utils.are_progress_bars_disabled()
    utils.disable_progress_bars()
    try:
        yield
    finally:
        (utils.disable_progress_bars if disabled else utils.enable_progress_bars)()


def _json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}


def _expected(folder: Path) -> list[str]:
    """The files without which the model in `folder` would load, but read its inputs wrongly."""
    config = _json(folder / "config.json")
    if "pretrained_cfg" in config or config.get("model_type") == "whisper":
        return []
    files = ["preprocessor_config.json"] if config.keys() & {"image_size", "num_channels", "vision_config"} else []
    if config.keys() & {"vocab_size", "text_config"}:
        files.append("tokenizer_config.json")
        if not any(any(folder.glob(pattern)) for pattern in _VOCABULARIES):
            files.append("tokenizer.json")
        if (folder / "merges.txt").is_file() and not (folder / "tokenizer.json").is_file():
            files.append("vocab.json")
    if any(any(folder.glob(pattern)) for pattern in ("modules.json", "*sentence_*.json", "[0-9]_*")):
        files += ["modules.json", "sentence_bert_config.json"]
        steps = [step.get("path", "") for step in _json(folder / "modules.json")]
        files += [f"{step}/config.json" for step in steps if step and "Normalize" not in step]
        files += [f"{step}/model.safetensors" for step in steps if "Dense" in step]
    return files


def _lacking(name: str, folder: Path, optional: Sequence[str]) -> tuple[list[str], list[str]]:
    """The needed and the `optional` files that a cached model lacks, but for those that the hub is known to lack."""
    from huggingface_hub import try_to_load_from_cache

    def unknown(files: Sequence[str]) -> list[str]:
        return [file for file in files if not try_to_load_from_cache(name, file, revision=folder.name)]

    if listed := _json(_receipt(folder.name)).get("files"):
        return [file for file in listed if not (folder / file).is_file()], []
    return unknown(_expected(folder)), unknown(optional)


def _fetch(name: str, revision: str | None, optional: Sequence[str]) -> Path:
    from huggingface_hub import try_to_load_from_cache

    cached, needed, unknown = None, list[str](), list[str]()
    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision)
        if isinstance(config, str) and _has_weights(Path(config).parent):
            cached = Path(config).parent
            revision, (needed, unknown) = cached.name, _lacking(name, cached, optional)
            if not (needed or unknown):
                return cached
        with _without_download_bars():
            folder = _download(name, revision, announce=not cached)
    except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
        if not cached or needed:
            state = f"is cached without its {needed[0]}" if needed else "is not cached"
            raise _unavailable(name, error, state) from None
        log.info("%s is used as it is cached: the hub cannot be asked whether it has a %s.", name, listing(unknown))
        return cached
    if not _has_weights(folder):
        raise ModelUnavailableError(
            f"The model '{name}' has no safetensors weights, or could not be downloaded. {_OWN_FOLDER}"
        )
    return folder


def _download(name: str, revision: str | None, announce: bool) -> Path:
    """File by file, as transformers and timm do: some mirrors of the hub lack what `snapshot_download` asks for."""
    from huggingface_hub import hf_hub_download, model_info

    about = model_info(name, revision=revision)
    listed = [file.rfilename for file in about.siblings or ()]
    wanted = [file for file in listed if any(fnmatch(file, pattern) for pattern in _WANTED)]
    if announce:
        files = [hf_hub_download(name, file, revision=revision, dry_run=True) for file in wanted]
        size = sum(file.file_size or 0 for file in files if file.will_download)
        log.info("Downloading %s (%s MB), once.", name, f"{size / 1e6:,.0f}")
    folder = Path(hf_hub_download(name, "config.json", revision=revision)).parent
    for file in wanted:
        hf_hub_download(name, file, revision=revision)
    card = getattr(about, "card_data", None) or {}
    with suppress(OSError):
        write_json(_receipt(folder.name), {"name": name, "licence": card.get("license"), "files": wanted})
    return folder


def _receipt(revision: str) -> Path:
    """What the hub said of a commit when all its wanted files were downloaded."""
    return cache_root() / "downloads" / revision


def _unavailable(name: str, error: BaseException, state: str) -> ModelUnavailableError:
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    causes = [error]
    while causes[-1].__cause__:
        causes.append(causes[-1].__cause__)
    reason = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
    advice = "Check the name and the network."
    if any(isinstance(cause, GatedRepoError) for cause in causes):
        reason = "it is gated"
        advice = f"Accept its terms at https://huggingface.co/{name}, and log in with `hf auth login` or HF_TOKEN."
    elif any(isinstance(cause, RepositoryNotFoundError) for cause in causes):
        advice = "Check the name; for a private model, log in with `hf auth login` or HF_TOKEN."
    return ModelUnavailableError(
        f"The model '{name}' {state} and cannot be downloaded ({reason}). {advice} {_OWN_FOLDER}"
    )


def _has_weights(folder: Path) -> bool:
    return (folder / "config.json").is_file() and all(file.is_file() for file in weight_files(folder))
