"""Reading what earlier formats stored. Their files are never rewritten.

Format 1 knew only classes and masks, and one network a run.
"""

from typing import Any

from farshore.settings import Settings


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
