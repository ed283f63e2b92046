"""Each promise of a target, checked on its example labels and by real runs on toy data."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
import torch

from farshore import targets
from farshore.api import train
from farshore.inference.predictions import Predictions
from farshore.modalities.toy import CLASSES
from farshore.run import load
from farshore.targets import Target
from farshore.testing import toys

Require = Callable[[bool, str], None]


def check_target(name: str) -> None:
    """Raise an `AssertionError` that names the first promise which a registered target breaks.

    It encodes its labels, prefers right answers by its loss and by each metric, is stored as JSON, and marks skipped
    inputs. A network and a linear model then learn its `example_labels`, and answer the same once they are loaded.
    """

    def require(kept: bool, promise: str) -> None:
        if not kept:
            raise AssertionError(f"The target '{name}' must {promise}.")

    kind = targets.find(name)
    for metric in kind.metrics:
        _check_arithmetic(kind(metric.name), require)
    if kind.dense:
        return
    with tempfile.TemporaryDirectory() as scratch:
        table = pd.read_csv(toys.write_data("table", Path(scratch)))
        table["label"] = table["label"].map(dict(zip(CLASSES, kind.example_labels, strict=True)))
        for method in ("erm", "linear"):
            out = Path(scratch) / method
            run = train(table, labeled="a,b,u", test="t", target_type=name, method=method, report=False, out=out)
            sign, details = kind.metrics[0].sign, run.metrics["test_details"]["t"]
            require(sign * details["score"] > sign * details["majority"], f"let {method} beat the constant answer")
            live, loaded = (list(cast(Predictions, each.predict(table)).rows()) for each in (run, load(out)))
            require(live == loaded and len(live) == len(table), "answer the same after it is saved and loaded")


def _check_arithmetic(target: Target, require: Require) -> None:
    labels = pd.Series(target.example_labels * 4, dtype="str")
    target.names = target.names_in(labels)
    target.fit(labels)
    require(len(target.strata(labels)) == len(labels), "give each label a stratum")
    require(len(target.constant) == len(target.names), "give the constant answer one output for each name")
    known = target.has_value(target.encode(pd.Series([labels[0], ""], dtype="str")))
    require(known.tolist() == [True, False], "tell a label from an empty cell")

    encoded = target.encode(labels)
    right = target.outputs_of(target.truth(encoded).clamp(min=1e-3) if target.has_classes else target.truth(encoded))
    wrong, sign = right.roll(1, 0), target.metric.sign
    require(bool(target.loss(right, encoded) < target.loss(wrong, encoded)), "have a lower loss for right outputs")
    require(sign * target.score(right, encoded) > sign * target.score(wrong, encoded), "score right outputs better")

    calibration = target.calibrate(right, encoded)
    restored = type(target)(target.metric.name).restore(json.loads(json.dumps(target.state())))
    answers = target.answers(right, json.loads(json.dumps(calibration)))
    require(torch.equal(restored.answers(right, calibration), answers), "be restored from its state")
    skipped = np.concatenate([answers.numpy()[:1], np.full_like(answers.numpy()[:1], np.nan)])
    cells = [column[1] for column in target.columns(skipped, calibration, 0.0).values()]
    require(all(cell is None or cell != cell for cell in cells), "leave a skipped input's columns empty")
