"""The examples import `answer` from here. Export puts the source of the run's target's own in place of that import."""

import json

import numpy as np


def answer(output: np.ndarray, metadata: dict) -> dict:
    return {"label": json.loads(metadata["classes"])[output.argmax()], "confidence": float(output.max())}
