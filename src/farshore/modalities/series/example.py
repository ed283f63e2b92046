"""Answers for recordings. Needs onnxruntime and numpy.

Arguments: .npy files, or CSV files with a header, that hold one sample each at the rate of the training data.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime

from farshore.modalities.example import answer

MODEL = Path(__file__).with_name("model.onnx")


def read(path: str, about: dict) -> np.ndarray:
    """(T, C). Channels are found by name; without names they are the last columns."""
    count = len(about["mean"])
    if path.endswith(".npy"):
        values = np.load(path)
        return values.reshape(len(values), -1)[:, -count:]
    header, *rows = Path(path).read_text(encoding="utf-8-sig").splitlines()
    names = [name.strip('" ') for name in header.split(",")]
    columns = [names.index(name) for name in about["channels"]] or range(len(names) - count, len(names))
    return np.genfromtxt(rows, delimiter=",", usecols=columns).reshape(-1, count)


def prepare(recordings: list[np.ndarray], about: dict) -> dict[str, np.ndarray]:
    """Recordings of one length. Missing values are interpolated, and an empty channel takes the training mean."""
    batch = np.stack(recordings).astype(np.float32)
    for recording in batch:
        for channel, mean in zip(recording.T, about["mean"], strict=True):
            known = np.flatnonzero(np.isfinite(channel))
            channel[:] = np.interp(np.arange(len(channel)), known, channel[known]) if len(known) else mean
    return {"readings": batch}


if __name__ == "__main__":
    session = onnxruntime.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
    metadata = session.get_modelmeta().custom_metadata_map
    about = json.loads(metadata["preprocessing"])
    for path in sys.argv[1:]:
        (output,) = session.run(None, prepare([read(path, about)], about))[0]
        print(json.dumps(answer(output, metadata)))
