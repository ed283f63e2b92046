"""The ONNX input: a waveform. The graph holds the log-mel transform."""

from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor, nn

from farshore.data.index import Index
from farshore.modalities.audio import example
from farshore.modalities.audio.clips import Clip
from farshore.modalities.audio.layout import AudioLayout
from farshore.modalities.export_input import ExportInput, Input, with_sources
from farshore.models.temporal import marked

if TYPE_CHECKING:
    from farshore.modalities.audio.modality import Audio


class Waveform(nn.Module):
    """Whisper has a transform of its own, and no `log_mel`."""

    def __init__(self, log_mel: nn.Module | None) -> None:
        super().__init__()
        self.log_mel = log_mel

    def forward(self, waves: Tensor) -> Tensor:
        return marked(waves[:, :, None] if self.log_mel is None else self.log_mel(waves))


def export_input(modality: "Audio") -> ExportInput:
    rate = modality.schema.rate
    about = {"training_rate": rate, "rate": modality.input_rate}

    def trim(index: Index) -> Index:
        waves = [clip.read(rate) for clip in index.inputs["source"]]
        length = min(map(len, waves))
        return with_sources(index, [Clip(wave, rate, length) for wave in waves])

    def invent(generator: np.random.Generator, count: int, size: int) -> Any:
        length = int(rate * min(max(modality.schema.seconds, 0.2), 5) * size) + 37
        waves = generator.normal(0, 0.1, (count, length)) * np.sin(np.linspace(0, 7, length))
        return {"source": [Clip(wave.astype(np.float32), rate, length) for wave in waves]}

    return ExportInput(
        Waveform(None if modality.schema.encoder else modality.log_mel),
        [Input("waveform", ("time",), f"One channel at {modality.input_rate} Hz, from -1 to 1; at most 30 seconds.")],
        example,
        about,
        lambda index: example.prepare(list(index.inputs["source"]), about),
        invent,
        trim,
        suffixes=AudioLayout.suffixes,
    )
