"""Answers for the lines of svmlight files, which are the arguments. Needs onnxruntime and numpy."""

from pathlib import Path

import numpy as np

from farshore.errors import UsageError
from farshore.modalities.example import main
from farshore.modalities.sparse.svmlight import parse_features, sample_lines


def read(path: str, about: dict) -> list[tuple[np.ndarray, np.ndarray]]:
    samples = []
    for number, _, cells in sample_lines(Path(path), about["reading"]["encoding"]):
        try:
            samples.append(parse_features(cells))
        except (ValueError, OverflowError) as error:
            raise UsageError(f"Line {number}: {error}") from None
    return samples


def prepare(samples: list[tuple[np.ndarray, np.ndarray]], about: dict) -> dict[str, np.ndarray]:
    shape = len(samples), max(1, *(len(listed) for listed, _ in samples))
    indices, values = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
    for row, (listed, given) in enumerate(samples):
        indices[row, : len(listed)], values[row, : len(listed)] = listed, given
    return {"indices": indices, "values": values}


if __name__ == "__main__":
    main(__doc__, read, prepare, size=256)
