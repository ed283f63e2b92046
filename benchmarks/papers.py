"""What MAD and DSBF add to `erm` on a network that is trained whole, paired by task and seed, and pooled over tasks.

Each row is a study, kept in --out, so a stopped benchmark goes on where it was. With several --rates, each method
gets for each task the one with its best validation score.
"""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
from auto import DATA_SETS
from common import hardware, parser, quiet
from scipy import stats

import farshore

_RESNET = {"backbone": "resnet18.a1_in1k", "tune": "all", "image_size": 64, "backbone_lr_scale": 0.15}
_MAD = {"protocol": "single-source", "methods": ["erm", "mad", "mad heads=1"]}
_PACS_TASKS = ["photo:sketch", "sketch:art", "art:cartoon", "cartoon:photo"]


def _signals(people: list[str]) -> dict:
    """Each person is labeled in turn. The next two are unlabeled, and the rest are tested."""
    turns = [people[number:] + people[:number] for number in range(len(people))]
    tasks = [f"{turn[0]}:{','.join(turn[3:])}:{','.join(turn[1:3])}" for turn in turns]
    return {"tasks": tasks, "methods": [*_MAD["methods"], "dsbf"], "backbone": "cnn"}


STUDIES = {
    "activity": ("activity", _signals([f"person{number}" for number in range(1, 9)])),
    "emg": ("emg", _signals([f"person{number}" for number in range(6)])),
    "mad-pacs": ("pacs", _MAD | _RESNET | {"epochs": 4}),
    "mad-digits": ("digits", _MAD | _RESNET | {"epochs": 10, "image_size": 32, "image.flip": False}),
    "mad-cells": ("cells", _MAD | _RESNET | {"epochs": 30}),
    "dsbf-pacs": ("pacs", {"recipe": "dsbf-pacs-reduced", "tasks": _PACS_TASKS, "methods": ["erm", "dsbf"]}),
}


def paired(study: dict) -> dict[str, np.ndarray]:
    """Each method's scores, by task and seed, in percent."""
    cells, scores = defaultdict(lambda: defaultdict(list)), {}
    for run in study["runs"]:
        cells[re.sub(r" lr=\S+", "", run["variant"]), run["task"]][run["variant"]].append(run)
    for (name, _), rates in sorted(cells.items()):
        runs = max(rates.values(), key=lambda runs: np.mean([run["validation"] for run in runs]))
        scores.setdefault(name, []).extend(100 * run["test_mean"] for run in sorted(runs, key=lambda run: run["seed"]))
    return {name: np.array(each) for name, each in scores.items()}


def show(title: str, scores: list[dict[str, np.ndarray]]) -> None:
    print(title)
    for name in dict.fromkeys(name for each in scores for name in each):
        own, plain = (np.concatenate([each[key] for each in scores if name in each]) for key in (name, "erm"))
        gain = own - plain
        radius = stats.t.ppf(0.975, len(gain) - 1) * stats.sem(gain)
        print(f"  {name}: {own.mean():.1f}, {gain.mean():+.1f} ± {radius:.1f} over {len(gain)} pairs", flush=True)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=STUDIES, default=list(STUDIES))
    options.add_argument("--seeds", type=int, default=3)
    options.add_argument("--tasks", type=int, help="only the first so many of the listed tasks")
    options.add_argument("--rates", nargs="+", type=float, help="learning rates to choose from on validation data")
    options.add_argument("--selection", choices=["validation", "oracle"], default="validation")
    options.add_argument("--out", type=Path, default=Path("runs/papers"))
    given, found = options.parse_args(), []
    quiet()
    print(hardware())
    for name in given.only:
        data_set, design = STUDIES[name]
        path, reading = DATA_SETS[data_set]
        design = design | ({"tasks": design["tasks"][: given.tasks]} if "tasks" in design else {})
        study = farshore.compare(
            given.data / path,
            out=given.out / given.selection / name,
            seeds=given.seeds,
            grid=given.rates and {"lr": given.rates},
            selection=given.selection,
            report=False,
            keep="nothing",
            **reading | design,
        )
        found.append(paired(study.metrics))
        show(f"{name}, selected by {given.selection}", found[-1:])
    show("pooled", found)


if __name__ == "__main__":
    main()
