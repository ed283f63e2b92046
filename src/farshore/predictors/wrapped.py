"""A model from elsewhere. Its answers are never changed."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from farshore.data.index import Index
from farshore.data.read import read_inputs
from farshore.errors import UsageError
from farshore.modalities.base import Modality
from farshore.nn.tensors import Samples
from farshore.predictors.base import Outputs, Predictor, register
from farshore.predictors.network import NetworkPredictor
from farshore.storage.folder import RunFolder
from farshore.wrapping.base import Answers, Feeding, ForeignModel
from farshore.wrapping.feeding import ask
from farshore.wrapping.reading import Reading
from farshore.wrapping.samples import handover
from farshore.wrapping.sources import KINDS

_FOLDER = "wrapped"


class _EncodedOnDemand(Outputs):
    """A plain prediction asks for no features, and the encoder may cost more than the model."""

    def __init__(self, rows: np.ndarray, outputs: Samples, features: Any, members: Sequence[Outputs] = ()) -> None:
        self.rows, self.outputs, self.members, self._features = rows, outputs, members, features

    @cached_property
    def features(self) -> Tensor:  # type: ignore[override]
        return self._features() if callable(self._features) else self._features


@register
class WrappedPredictor(Predictor):
    """`encoder` reads the samples. It also gives their features, unless the model shows its own."""

    name = "wrapped"

    def __init__(
        self, model: ForeignModel, feeding: Feeding, reading: Reading, encoder: NetworkPredictor, own_features: bool
    ) -> None:
        super().__init__(encoder.modality, encoder.device)
        self.model, self.feeding, self.reading = model, feeding, reading
        self.encoder, self.own_features = encoder, own_features
        self.uses_cache = encoder.uses_cache and not own_features
        self.probe: dict[str, Any] | None = None
        """A made-up input and the outputs for it, by which code that is given again is recognized."""
        self.known: tuple[pd.Index, Outputs] | None = None
        """While it is being wrapped: the keys of the reference data and its outputs, which several steps ask for."""

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.feeding.columns, *super().columns]))

    def batches(self, index: Index) -> Iterator[Outputs]:
        if self.known is not None and "key" in index.meta and len(index):
            keys, known = self.known
            if ((places := keys.get_indexer(index.meta["key"])) >= 0).all():
                yield Outputs(np.arange(len(index)), known.matrix[places], known.features[places])
                return
        size = handover(self.modality.name).batch_size
        for start in range(0, len(index), size):
            part = index if len(index) <= size else index.take(slice(start, start + size))
            outputs = self.outputs(ask(self.model, self.feeding, self.modality, part), part)
            outputs.rows += start
            yield outputs

    def outputs(self, answers: Answers, index: Index) -> Outputs:
        """From the model's answers for these samples."""
        outputs: Samples = self.reading.outputs(answers, self.target)
        if self.target.dense:
            pairs = zip(outputs, self.modality.decode(index), strict=True)
            outputs = [nn.functional.interpolate(x[None], image.shape[1:], mode="bilinear")[0] for x, image in pairs]
        features = answers.features if self.own_features else partial(self._encoded, index)
        if features is None:
            raise UsageError("This is not the model that the run wraps: it shows no features. Give that one.")
        return _EncodedOnDemand(np.arange(len(index)), outputs, features)

    def _encoded(self, index: Index) -> Tensor:
        """With a progress bar for more than one batch, as while the model is wrapped."""
        if len(index) > handover(self.modality.name).batch_size:
            return self.encoder.read(index, "Reading features").features
        return Outputs.in_order(list(self.encoder.batches(index))).features

    def calibrate(self, outputs: Tensor, targets: Tensor) -> None:
        """Intervals are set, but no temperature."""
        super().calibrate(outputs, targets)
        self.calibration.pop("temperature", None)

    def warnings(self, index: Index) -> list[str]:
        """What an encoder that is not used cannot read does not matter."""
        unused = self.own_features and handover(self.modality.name).light_backbone
        return [] if unused else super().warnings(index)

    def outputs_for(self, made_up: Any) -> list[float]:
        """The first few of them."""
        index = read_inputs([made_up], self.modality.name, self.settings)
        answers = ask(self.model, self.feeding, self.modality, index)
        return self.target.answers(self.reading.outputs(answers, self.target), {}).flatten()[:100].tolist()

    def save(self, folder: RunFolder, shared: Path | None) -> dict[str, Any]:
        (folder.preprocess / _FOLDER).mkdir(exist_ok=True)
        self.model.save(folder.preprocess / _FOLDER)
        return self.encoder.save(folder, shared) | {
            "model": {"kind": self.model.kind, "name": self.model.name, "probe": self.probe},
            "feeding": asdict(self.feeding) | {"columns": list(self.feeding.columns.items())},
            "reading": asdict(self.reading),
            "own_features": self.own_features,
        }

    @classmethod
    def load(cls, folder: RunFolder, description: dict[str, Any], modality: Modality, device: torch.device) -> Self:
        """Code that users give again arrives as the data type's `module`, as a backbone of their own would."""
        about, code, modality.module = description["model"], modality.module, None
        model = KINDS[about["kind"]].load(folder.preprocess / _FOLDER, about["name"], code, device)
        feeding = Feeding(**description["feeding"] | {"columns": dict(description["feeding"]["columns"])})
        encoder = NetworkPredictor.load(folder, description, modality, device)
        predictor = cls(model, feeding, Reading(**description["reading"]), encoder, description["own_features"])
        predictor.probe = probe = about["probe"]
        if probe and not np.allclose(predictor.outputs_for(probe["input"]), probe["outputs"], rtol=1e-2, atol=1e-3):
            raise UsageError(
                f"This is not the model that the run wraps, {about['name']}: it answers a test input otherwise. "
                "Give that one, or wrap this one as a new run."
            )
        return predictor

    def exportable(self) -> nn.Module:
        raise UsageError(
            f"This run wraps {self.model.name}, which farshore cannot export. Use `farshore serve`, or export the "
            "model with its own library."
        )
