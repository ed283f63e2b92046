"""Answers for the point clouds that are its arguments.

Needs onnxruntime and numpy; and trimesh, laspy, pypcd4 or h5py for files in their formats.
"""

import numpy as np

from farshore.modalities.example import main
from farshore.modalities.points.clouds import read_cloud
from farshore.modalities.points.modality import aligned, shuffled, upright


def read(path: str, about: dict) -> list[np.ndarray]:
    return [read_cloud(path, encoding=about["reading"]["encoding"])]


def prepare(clouds: list[np.ndarray], about: dict) -> dict[str, np.ndarray]:
    """Clouds of one length, turned and shuffled. The graph centres and scales them, and reads their first points."""
    turned = [upright(cloud, about["up"]) for cloud in clouds]
    batch = [shuffled(aligned(cloud) if about["align"] else cloud, len(cloud)) for cloud in turned]
    return {"points": np.stack(batch).astype(np.float32)}


if __name__ == "__main__":
    main(__doc__, read, prepare)
