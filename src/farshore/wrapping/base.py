"""The interface of a model that farshore did not train."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor, nn

from farshore.data.columns import cell_text
from farshore.data.items import as_array

Form = Literal["plain", "array", "channels-first", "flat"]
_FEWEST_FEATURES = 8


@dataclass(frozen=True)
class Feeding:
    """How samples are handed to a model. It is found once, on the reference data, and stored."""

    form: Form = "plain"
    """`plain` is a DataFrame, a sparse matrix, or a list of texts, PIL images or arrays. The others are one array."""
    columns: dict[str, str] = field(default_factory=dict)
    """Of a table, in the model's order, each with its dtype."""
    clean: bool = False
    """Whether its cells are trimmed, and words such as `?` among numbers are missing values."""
    width: int | None = None
    first_feature: int = 0
    """Of sparse features: their number, and the index in the files that is the model's first column."""
    rate: int | None = None
    """Of sound."""
    size: list[int] | None = None
    """The height and the width that images are resized to."""
    grey: bool = False
    mean: list[float] = field(default_factory=lambda: [0.0])
    std: list[float] = field(default_factory=lambda: [1.0])
    """An array holds (pixel / 255 - mean) / std."""


@dataclass
class Answers:
    """What a model says of some samples, in its own terms."""

    values: np.ndarray
    """(N, ...): labels, numbers, probabilities or logits."""
    names: list[str] | None = None
    """Of axis 1, where the answers carry them."""
    features: Tensor | None = None
    """(N, D): the input of the model's head, where that can be seen."""

    @classmethod
    def of(cls, result: Any) -> "Answers":
        """From whatever a model returns."""
        if isinstance(result, Mapping) and (key := next((key for key in ("logits", "out") if key in result), None)):
            result = result[key]
        result = result[0] if isinstance(result, tuple) else result
        if isinstance(result, list) and result:
            if _are_scored_labels(result[0]):  # As a pipeline of transformers answers.
                result = [{each["label"]: each["score"] for each in row} for row in result]
            if isinstance(result[0], Mapping):
                result = pd.DataFrame(result)
            elif all(
                isinstance(row, list | tuple | set) and all(isinstance(tag, str) for tag in row) for row in result
            ):
                result = [";".join(row) for row in result]
        if isinstance(result, pd.DataFrame):
            return cls(result.to_numpy(), list(map(str, result.columns)))
        return cls(result.toarray() if sparse.issparse(result) else as_array(result))

    @classmethod
    def joined(cls, parts: Sequence["Answers"], rows: np.ndarray | None = None) -> "Answers":
        """`rows` are the positions of the parts' samples, where those are out of order."""
        first, order = parts[0], slice(None) if rows is None else np.argsort(rows)
        values = [
            part.values[:, list(map(part.names.index, first.names))] if first.names and part.names else part.values
            for part in parts
        ]
        features = [part.features for part in parts if part.features is not None]
        shown = torch.cat(features)[order] if len(features) == len(parts) else None
        return cls(np.concatenate(values)[order], first.names, shown)


def _are_scored_labels(row: Any) -> bool:
    return isinstance(row, list) and bool(row) and isinstance(row[0], Mapping) and {"label", "score"} <= row[0].keys()


class ForeignModel(ABC):
    """Its attributes say what it declares of itself; None is unknown."""

    kind: ClassVar[str]
    name: str
    """What users called it."""
    code: Any = None
    """The Python object, if it is one. No run holds it."""
    classes: list[str] | None = None
    columns: list[str] | None = None
    """Those of a table that it reads."""
    modality: str | None = None
    target_type: str | None = None
    training_size: int | None = None

    @abstractmethod
    def feedings(self, usual: Feeding) -> list[Feeding]:
        """The ways in which it may take samples, the likeliest first. `usual` follows the data and users' settings."""

    @abstractmethod
    def answer(self, batch: Any) -> Answers:
        """For samples in the form of a `Feeding`."""

    def save(self, folder: Path) -> None:  # noqa: B027
        """Write what `load` needs: never code, and never a pickle."""

    @classmethod
    @abstractmethod
    def load(cls, folder: Path, name: str, code: Any, device: torch.device) -> Self:
        """Undo `save`. `code` is what users gave as `model`, or None."""

    def doubts(self, batch: Any) -> list[str]:
        """What users should hear when it is wrapped."""
        return []


def other_labels(scores: np.ndarray, classes: list[str], labels: np.ndarray, name: str) -> list[str]:
    """A doubt, if the model's own `labels`, which it gives by its `name`, do not follow its scores."""
    if labels.ndim > 1 or scores.shape[1:] != (len(classes),):
        return []
    if not (others := (np.array(classes)[scores.argmax(1)] != list(map(cell_text, labels))).mean()):
        return []
    return [
        f"For {others:.1%} of the samples, the model's `{name}` is not its most probable class, which is what the run "
        f"answers. To keep its labels, wrap its `{name}` alone; for a threshold, use --min-recall."
    ]


@contextmanager
def head_inputs(module: nn.Module) -> Iterator[list[Tensor]]:
    """Collects what the module's last linear layer is given, if that is a feature vector for each sample."""
    found: list[Tensor] = []

    def keep(_: nn.Module, inputs: tuple[Any, ...]) -> None:
        if inputs and inputs[0].ndim == 2 and inputs[0].shape[1] >= _FEWEST_FEATURES:
            found.append(inputs[0].detach().float().cpu())

    layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear)]
    if len(list(module.parameters())) <= 2 or not layers:  # A lone layer's input is the raw sample.
        yield found
        return
    with layers[-1].register_forward_pre_hook(keep):
        yield found


def run_module(module: nn.Module, *inputs: Any, **named: Any) -> Answers:
    """In evaluation mode, and with its features. The module is left as it was."""
    modes = {layer: layer.training for layer in module.modules()}
    try:
        with torch.no_grad(), head_inputs(module.eval()) as features:
            answers = Answers.of(module(*inputs, **named))
    finally:
        for layer, training in modes.items():
            layer.training = training
    if len(features) == 1 and len(features[0]) == len(answers.values):
        answers.features = features[0]
    return answers
