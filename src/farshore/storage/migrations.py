"""Reading what earlier formats stored. Their files are never rewritten.

Format 1 knew only classes and masks, and one network a run.
"""

from pathlib import Path
from typing import Any

from farshore.errors import listing
from farshore.files import read_json
from farshore.settings import Settings
from farshore.storage.checksums import damaged

_KEYS = {
    "metrics.json": "modality method backbone tune seed labeled unlabeled validation metric test test_mean "
    "test_details validation_details samples",
    "preprocess/network.json": "class_names tune classes width neck head replaced",
    "preprocess/calibration.json": "temperature",
    "preprocess/reference.json": "accuracy confidence answers features",
    "preprocess/backbone.json": "whole",
    "preprocess/masks.json": "legend crop",
    "preprocess/points.json": "unit",
    "preprocess/sparse.json": "features weights",
    "preprocess/table.json": "columns inputs",
    "preprocess/config.json": "model_type",
    "preprocess/tokenizer.json": "model",
}
"""What each JSON file of format 1 holds."""


def check_keys(run: Path) -> None:
    """Format 1 has no checksums, so this is all that can be known of damage."""
    has_encoder = (run / "preprocess" / "tokenizer.json").is_file()
    for name, keys in (
        _KEYS | {"preprocess/text.json": "prefix limit" if has_encoder else "terms features weights"}
    ).items():
        if (path := run / name).is_file():
            record = read_json(path)
            if missing := [key for key in keys.split() if not isinstance(record, dict) or key not in record]:
                raise damaged(path, f"it lacks {listing(missing, 3)}")


def _target_type(modality: Any) -> str:
    return "mask" if modality == "segmentation" else "class"


def settings(record: dict[str, Any], version: int) -> dict[str, Any]:
    """A run's or a study's stored settings."""
    return record | {"target_type": _target_type(record.get("modality"))} if version == 1 else record


def predictor(settings: Settings, network: dict[str, Any]) -> dict[str, Any]:
    """The `predictor.json` that a run of format 1 lacks."""
    names = network["class_names"]
    target = {"names": names, "constant": [0.0] * len(names)}
    return {"kind": "network", "settings": settings.model_dump(mode="json"), "target": target}


def metrics(record: dict[str, Any]) -> dict[str, Any]:
    """A run's or a study's scores, with the keys that format 1 lacks."""
    return {"target_type": _target_type(record.get("modality")), "higher_is_better": True} | record
