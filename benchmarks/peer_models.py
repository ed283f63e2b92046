"""Fits one peer and answers for the test samples. It runs in the peers' own environment, which lacks farshore.

    python peer_models.py PEER FOLDER

FOLDER holds `task.json` and the samples, and gets `answers.json`. `suite/peers.py` writes and reads them.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

_METRICS = {"balanced-accuracy": "balanced_accuracy", "mae": "mean_absolute_error"}
_SECONDS_A_MODEL = 45
"""For each of AutoGluon's models. Without a limit, CatBoost takes over six minutes on 356 rows of `gas`."""


def autogluon(folder: Path, task: dict) -> Callable[[], np.ndarray]:
    from autogluon.tabular import TabularPredictor

    train, test = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
    kind = "regression" if task["metric"] == "mae" else "binary" if len(set(task["labels"])) == 2 else "multiclass"
    model = TabularPredictor("_label", kind, _METRICS[task["metric"]], str(folder / "model"), verbosity=0)

    def fit_and_predict() -> np.ndarray:
        limits = {"num_cpus": 1, "ag_args_fit": {"max_time_limit": _SECONDS_A_MODEL}}
        model.fit(train.assign(_label=task["labels"]), excluded_model_types=["NN_TORCH", "FASTAI"], **limits)
        return model.predict(test).to_numpy()

    return fit_and_predict


def _series(make: Callable, folder: Path, task: dict) -> Callable[[], np.ndarray]:
    train, test = (np.load(folder / f"{part}.npy") for part in ("train", "test"))
    make(random_state=0).fit(train[:4], np.array([0, 0, 1, 1])).predict(test[:2])  # Compiles, outside the timing.
    return lambda: make(random_state=task["seed"]).fit(train, np.array(task["labels"])).predict(test)


def minirocket(folder: Path, task: dict) -> Callable[[], np.ndarray]:
    from aeon.classification.convolution_based import MiniRocketClassifier

    return _series(MiniRocketClassifier, folder, task)


def quant(folder: Path, task: dict) -> Callable[[], np.ndarray]:
    from aeon.classification.interval_based import QUANTClassifier

    return _series(QUANTClassifier, folder, task)


def main() -> None:
    peer, folder = {each.__name__: each for each in (autogluon, minirocket, quant)}[sys.argv[1]], Path(sys.argv[2])
    fit_and_predict = peer(folder, json.loads((folder / "task.json").read_text()))
    started = time.process_time()
    answers = fit_and_predict()
    (folder / "answers.json").write_text(json.dumps([answers.tolist(), time.process_time() - started]))


if __name__ == "__main__":
    main()
