"""A predictor in a run's folder."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from farshore import modalities
from farshore.errors import UsageError
from farshore.files import read_json, write_json
from farshore.machine import find_device
from farshore.predictors.base import PREDICTORS, Predictor
from farshore.settings import Settings, parse
from farshore.storage.folder import RunFolder


def describe(predictor: Predictor, folder: RunFolder, shared: Path | None = None) -> dict[str, Any]:
    """Write the predictor's files, and return all else that `rebuild` needs."""
    folder.preprocess.mkdir(parents=True, exist_ok=True)
    return {
        "kind": predictor.name,
        "settings": predictor.settings.model_dump(mode="json"),
        "target": predictor.target.state(),
        "calibration": predictor.calibration,
        **predictor.save(folder, shared),
    }


def rebuild(
    folder: RunFolder, description: dict[str, Any], device: torch.device, module: nn.Module | None
) -> Predictor:
    settings = parse(Settings, description["settings"])
    try:
        kind, modality = PREDICTORS.find(description["kind"]), modalities.find(str(settings.modality))(settings, module)
    except UsageError as error:
        if not settings.plugins:
            raise
        raise UsageError(f"{error} The run was trained with a plugin: give it again, --plugin FILE.py.") from None
    modality.target.restore(description["target"])
    predictor = kind.load(folder, description, modality, device)
    predictor.calibration = description["calibration"]
    return predictor


def save_predictor(predictor: Predictor, folder: RunFolder, shared: Path | None = None) -> None:
    description = describe(predictor, folder, shared)
    write_json(folder.calibration, description.pop("calibration"))
    write_json(folder.predictor, description)


def load_predictor(folder: RunFolder, device: str = "auto", module: nn.Module | None = None) -> Predictor:
    """A run's plugins are never run unasked: whoever opens a run that needs one gives it again."""
    description = folder.read_predictor() | {"calibration": read_json(folder.calibration)}
    return rebuild(folder, description, find_device(device), module)
