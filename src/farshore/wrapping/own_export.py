"""An ONNX file that `farshore export` wrote is fed as the script beside it would feed it."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from farshore.data.columns import as_text
from farshore.data.registry import layout_of

_AS_SCRIPTS_READ_THEM: dict[str, Callable[[Any, int | None], list[Any]]] = {
    "table": lambda frame, _: frame.apply(as_text).to_dict("records"),
    "sparse": lambda matrix, _: [(row.indices, row.data) for row in matrix],
    "text": lambda texts, _: texts,
    "audio": lambda waves, rate: [(wave, rate) for wave in waves],
}


@dataclass(frozen=True)
class OwnExport:
    modality: str
    target_type: str
    groups: list[dict[str, Any]]
    """The `preprocessing` of each group of inputs."""

    @classmethod
    def of(cls, metadata: Mapping[str, str]) -> "OwnExport | None":
        if "farshore" not in metadata:
            return None
        about = json.loads(metadata["preprocessing"])
        return cls(layout_of(metadata["modality"]).name, metadata["target_type"], [about, *about.get("others", ())])

    @property
    def columns(self) -> list[str] | None:
        return list(dict.fromkeys(each["name"] for group in self.groups for each in group.get("columns", ()))) or None

    @property
    def rate(self) -> int | None:
        return self.groups[0].get("training_rate")

    def feeds(self, batch: Any, tokenizer: Callable[[str], Any]) -> dict[str, np.ndarray]:
        """`tokenizer` loads one by the name of its file."""
        script = import_module(f"farshore.modalities.{self.modality}.example")
        feeds: dict[str, np.ndarray] = {}
        convert = _AS_SCRIPTS_READ_THEM.get(self.modality, lambda samples, _: list(map(np.asarray, samples)))
        for about in self.groups:
            suffix = about.get("suffix", "")
            more = [tokenizer(f"tokenizer{suffix}.json")] if "prefix" in about else []
            found = script.prepare(convert(batch, self.rate), about, *more)
            feeds |= {name + suffix: values for name, values in found.items()}
        return feeds
