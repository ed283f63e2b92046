"""Classifies sparse features. Needs onnxruntime and numpy. Argument: an svmlight file."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime

from farshore.modalities.example import answer

MODEL = Path(__file__).with_name("model.onnx")


def prepare(samples: list[dict[int, float]], about: dict) -> dict[str, np.ndarray]:
    shape = len(samples), max(1, *map(len, samples))
    indices, values = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
    for row, sample in enumerate(samples):
        indices[row, : len(sample)], values[row, : len(sample)] = list(sample), list(sample.values())
    return {"indices": indices, "values": values}


if __name__ == "__main__":
    session = onnxruntime.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
    metadata = session.get_modelmeta().custom_metadata_map
    about = json.loads(metadata["preprocessing"])
    for line in Path(sys.argv[1]).read_text(encoding="utf-8-sig").splitlines():
        if cells := line.partition("#")[0].split():
            pairs = [cell.split(":") for cell in cells if ":" in cell and not cell.startswith("qid:")]
            (output,) = session.run(None, prepare([{int(i): float(value) for i, value in pairs}], about))[0]
            print(json.dumps(answer(output, metadata)))
