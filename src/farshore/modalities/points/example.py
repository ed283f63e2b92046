"""Classifies point clouds. Needs onnxruntime and numpy. Arguments: .npy or text files with x, y, z in each row."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime

from farshore.modalities.example import answer

MODEL = Path(__file__).with_name("model.onnx")


def read(path: str) -> np.ndarray:
    """Centred before it is rounded to 32 bits, which map coordinates would not survive."""
    values = np.load(path) if path.endswith(".npy") else np.loadtxt(path, ndmin=2)
    cloud = values[:, :3].astype(np.float64)
    cloud = cloud[np.isfinite(cloud).all(1)]
    return (cloud - cloud.mean(0)).astype(np.float32)


def prepare(clouds: list[np.ndarray], about: dict) -> dict[str, np.ndarray]:
    """Clouds of one length, turned and shuffled. The graph centres and scales them, and reads their first points."""
    batch = []
    for cloud in clouds:
        cloud = np.roll(cloud.astype(np.float64), 2 - "xyz".index(about["up"]), axis=1)
        cloud -= cloud.mean(0)
        if about["align"]:
            cloud = cloud @ np.linalg.eigh(cloud.T @ cloud).eigenvectors
            cloud *= np.where((cloud**3).sum(0) < 0, -1, 1)
        batch.append(cloud[np.lexsort(cloud.T)[np.random.RandomState(0).permutation(len(cloud))]])
    return {"points": np.stack(batch).astype(np.float32)}


if __name__ == "__main__":
    session = onnxruntime.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
    metadata = session.get_modelmeta().custom_metadata_map
    about = json.loads(metadata["preprocessing"])
    for path in sys.argv[1:]:
        (output,) = session.run(None, prepare([read(path)], about))[0]
        print(json.dumps(answer(output, metadata)))
