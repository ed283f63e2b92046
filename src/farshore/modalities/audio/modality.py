"""Sound."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from pydantic import Field
from torch import Tensor

from farshore import settings as config
from farshore.data.index import Index
from farshore.errors import UsageError
from farshore.files import read_json, write_json
from farshore.modalities.audio import mel, portfolio, whisper
from farshore.modalities.audio.clips import Clip, resample
from farshore.modalities.base import FROZEN, Defaults, Modality, Trait
from farshore.modalities.export_input import ExportInput
from farshore.modalities.ranges import covering_range
from farshore.models import hub
from farshore.models.backbone import Backbone
from farshore.models.temporal import fixed_backbone, marked, temporal_network
from farshore.nn.tensors import Samples, stack
from farshore.settings import Tune

_NETWORK, _STATISTICS = "log-mel-cnn", "log-mel-statistics"
_USUAL_FRAMES = 250
"""Log-mel frames are averaged until a clip of the usual length has at most this many."""
_MEASURED_CLIPS = 100
_FAR_DECIBELS = 30


@dataclass(frozen=True)
class Schema:
    """How a run reads sound. It is decided on the training data, and saved."""

    rate: int
    """All sound is brought to it, which also removes the frequencies that training never heard."""
    seconds: float
    """The median length."""
    levels: list[float]
    """The range of the clips' peaks, in decibels."""
    encoder: dict[str, Any] | None
    """Whisper's configuration."""
    revision: str | None
    """The commit of its weights on the hub."""


def _level(clip: Clip) -> float:
    return 20 * math.log10(max(float(np.abs(clip.read()).max()), 1e-6))


class Audio(Modality):
    """A decoded sample is a waveform (T, 1) for Whisper, and otherwise log-mel frames (T, bands).

    A model input is a marked batch: see `models.temporal`.
    """

    name = "audio"
    traits = frozenset({"one-label", "batchnorm", "features"})
    candidates, shifts = portfolio.CANDIDATES, portfolio.SHIFTS
    reading_options = ("rate",)
    eval_batch_size = 16

    class Options(config.Options):
        layer: int = -1
        """The layer of Whisper's encoder that gives the features: from 1, or from the end if negative."""
        rate: int | None = Field(None, ge=1000, le=96_000)
        """The rate that all sound is brought to. By default the training data's, up to 32,000."""
        augment: float = Field(1.0, ge=0, le=3)
        """How strongly training changes gain, noise, speed, filtering and reverberation."""

    @classmethod
    def default_backbone(cls, needs: frozenset[Trait]) -> str:
        return "openai/whisper-tiny" if "features" in needs else _NETWORK

    def pretrained(self) -> bool:
        return self.settings.backbone not in (_NETWORK, _STATISTICS)

    def tunes(self) -> tuple[Tune, ...]:
        return ("all",) if self.settings.backbone == _NETWORK else ("head",)

    def defaults(self) -> Defaults:
        if self.settings.backbone != _NETWORK:
            return FROZEN
        return Defaults(epochs=30, batch_size=32, lr=5e-3, weight_decay=0.05, steps=(400, 1500))

    def fit(self, train: Index) -> Backbone:
        if self.module is not None:
            raise UsageError(f"Audio takes no module as its backbone. Use a Whisper model, or {_NETWORK}.")
        clips, name = list(train.inputs["source"]), str(self.settings.backbone)
        rate = self.options.rate or min(sorted(clip.rate for clip in clips)[len(clips) // 2], 32_000)
        levels = [_level(clip) for clip in clips[:: len(clips) // _MEASURED_CLIPS + 1]]
        folder = hub.locate(name) if self.pretrained() else None
        self.schema = Schema(
            min(rate, whisper.RATE) if folder else rate,
            float(np.median([clip.seconds for clip in clips])),
            list(covering_range(levels)),
            whisper.read_config(folder, name) if folder else None,
            hub.revision_of(folder) if folder else None,
        )
        return self._backbone(folder)

    def save(self, folder: Path) -> None:
        write_json(folder / "audio.json", asdict(self.schema))
        hub.write_origin(folder, self.schema.revision)

    def restore(self, folder: Path) -> Backbone:
        self.schema = Schema(**read_json(folder / "audio.json"))
        return self._backbone(None)

    def _backbone(self, weights: Path | None) -> Backbone:
        frames = math.ceil(100 * self.schema.seconds)
        self.log_mel = mel.LogMel(self.schema.rate, math.ceil(frames / _USUAL_FRAMES))
        if self.schema.encoder:
            return whisper.whisper(self.schema.encoder, self.options.layer, weights)
        if self.settings.backbone == _STATISTICS:
            return fixed_backbone(mel.MelStatistics(), mel.BANDS)
        return temporal_network(mel.Relative(), mel.BANDS + 1, math.ceil(frames / self.log_mel.pool))

    def fingerprint(self) -> Any:
        return [self.name, self.schema.rate, self.log_mel.pool]

    @property
    def input_rate(self) -> int:
        return whisper.RATE if self.schema.encoder else self.schema.rate

    def waveform(self, clip: Clip) -> np.ndarray:
        return resample(clip.read(self.schema.rate), self.schema.rate, self.input_rate)

    def decode(self, index: Index) -> Samples:
        waves = (torch.from_numpy(self.waveform(clip)) for clip in index.inputs["source"])
        return [wave[:, None] if self.schema.encoder else self.log_mel(wave[None])[0] for wave in waves]

    def lengths(self, index: Index) -> np.ndarray:
        return np.array([clip.seconds for clip in index.inputs["source"]])

    def inputs(self, samples: Samples) -> Tensor:
        return marked(samples)

    def augment(self, samples: Samples, targets: Samples | None) -> tuple[Tensor, Tensor | None]:
        batch = mel.shake(marked(samples), self.options.augment) if self.options.augment else marked(samples)
        return batch, None if targets is None else stack(targets)

    def perturb(self, x: Tensor, strong: bool) -> Tensor:
        return mel.shake(x, 1.5 if strong else 0.3)

    def warnings(self, index: Index) -> list[str]:
        schema, clips, found = self.schema, list(index.inputs["source"]), []
        low, high = schema.levels[0] - _FAR_DECIBELS, schema.levels[1] + _FAR_DECIBELS
        if count := sum(not low <= _level(clip) <= high for clip in clips):
            found.append(
                f"{count:,} of {len(clips):,} samples are far quieter or louder than any in training. "
                "Check that they hold the sound."
            )
        if count := sum(clip.rate < 0.75 * schema.rate for clip in clips):
            found.append(
                f"{count:,} samples have a lower rate than the run's {schema.rate:,} Hz, and lack its high "
                f"frequencies. Train with --set audio.rate={min(clip.rate for clip in clips)}."
            )
        if count := sum(clip.seconds > 10 * schema.seconds for clip in clips):
            found.append(
                f"{count:,} samples are over ten times as long as those in training. "
                f"Cut them with --window {max(round(schema.seconds * whisper.RATE), 160)}."
            )
        return found

    def export_input(self, folder: Path) -> ExportInput:
        from farshore.modalities.audio.export import export_input

        return export_input(self)

    def preview(self, index: Index) -> list[Image.Image]:
        """Log-mel spectrograms, with time to the right and loud cells bright."""
        from matplotlib import colormaps

        images = []
        for clip in index.inputs["source"]:
            frames = self.log_mel(torch.from_numpy(clip.read(self.schema.rate))[None])
            shades = (mel.Relative()(marked(frames))[0, :, : mel.BANDS].T.flip(0).numpy() + 1) / 2
            images.append(Image.fromarray(colormaps["magma"](shades, bytes=True)[..., :3]).resize((224, 224)))
        return images
