"""Answers for sound. Needs onnxruntime, numpy, soundfile and soxr. Arguments: sound files of at most 30 seconds."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
import soxr

from farshore.modalities.example import answer

MODEL = Path(__file__).with_name("model.onnx")


def read(path: str) -> tuple[np.ndarray, int]:
    channels, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return channels.mean(1), rate


def prepare(clips: list[tuple[np.ndarray, int]], about: dict) -> dict[str, np.ndarray]:
    """Clips of one length. Each is brought to the training data's rate, and from there to the graph's."""
    batch = []
    for wave, rate in clips:
        for old, new in ((rate, about["training_rate"]), (about["training_rate"], about["rate"])):
            wave = wave if old == new else soxr.resample(wave, old, new)
        batch.append(wave)
    return {"waveform": np.stack(batch)}


if __name__ == "__main__":
    session = onnxruntime.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
    metadata = session.get_modelmeta().custom_metadata_map
    about = json.loads(metadata["preprocessing"])
    for path in sys.argv[1:]:
        (output,) = session.run(None, prepare([read(path)], about))[0]
        print(json.dumps(answer(output, metadata)))
