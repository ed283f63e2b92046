"""What MAD and DSBF add to `erm` on a network that is trained whole, paired by task and seed, and pooled over tasks.

Each row is a study, kept in --out, so a stopped benchmark goes on where it was and more seeds can be added.
In the MAD studies each method first gets the best of three learning rates, by validation on the first labeled domain.
`erm` also runs at the rate that `mad` got, which tells the method's gain from the rate's.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
from auto import DATA_SETS
from common import hardware, parser, quiet

import farshore
from farshore.study.summary import t_interval

_RESNET = {"backbone": "resnet18.tv_in1k", "tune": "all", "image_size": 64, "batch_size": 32, "backbone_lr_scale": 0.1}
_IMAGE_RATES, _SIGNAL_RATES = [1e-3, 3e-3, 9e-3], [5e-3, 1.5e-3, 1.5e-2]
_SAME_RATE = "erm at the rate of mad"
MAD = {
    "mad-activity": ("activity", "person1", _SIGNAL_RATES, {"backbone": "cnn"}),
    "mad-emg": ("emg", "person0", _SIGNAL_RATES, {"backbone": "cnn"}),
    "mad-pacs": ("pacs", "art_painting", _IMAGE_RATES, _RESNET | {"epochs": 3}),
    "mad-digits": ("digits", "mnist", _IMAGE_RATES, _RESNET | {"epochs": 8, "image_size": 32, "image.flip": False}),
    "mad-cells": ("cells", "bccd", _IMAGE_RATES, _RESNET | {"epochs": 8}),
}
"""The data set, the labeled domain that tunes, the learning rates to choose from, and the settings."""


def _signals(people: list[str]) -> dict:
    """Four people are labeled in turn. The next two are unlabeled, and the rest are tested."""
    turns = [people[number:] + people[:number] for number in range(4)]
    return {"tasks": [f"{turn[0]}:{','.join(turn[3:])}:{','.join(turn[1:3])}" for turn in turns], "backbone": "cnn"}


_AS_THE_AUTHORS_CODE = {
    "recipe": "dsbf-pacs",
    "tasks": ["photo:sketch", "sketch:art", "art:cartoon", "cartoon:photo"],
    "selection": "oracle",
    "image_size": 64,
    "batch_size": 32,
    "epochs": 9,
    "dsbf.epochs": 6,
    "dsbf.lambda": 1,
}
DSBF = {
    "dsbf-pacs": ("pacs", _AS_THE_AUTHORS_CODE),
    "dsbf-activity": ("activity", _signals([f"person{number}" for number in range(1, 9)])),
    "dsbf-emg": ("emg", _signals([f"person{number}" for number in range(6)])),
}


def compare(data: Path, data_set: str, out: Path, **design) -> dict:
    path, reading = DATA_SETS[data_set]
    return farshore.compare(data / path, out=out, report=False, keep="nothing", **reading | design).metrics


def mad_study(name: str, data: Path, out: Path, seeds: int) -> dict[str, np.ndarray]:
    data_set, first, rates, settings = MAD[name]
    methods, design = ["erm", "mad", "mad heads=1"], {"protocol": "single-source", **settings}
    tuning = compare(
        data, data_set, out / "tuning", methods=methods, labeled=first, grid={"lr": rates}, seeds=1, **design
    )
    rivals = defaultdict(list)
    for run in tuning["runs"]:
        rivals[run["variant"].partition(" lr=")[0]].append(run)
    tuned = {method: max(runs, key=lambda run: run["validation"])["variant"] for method, runs in rivals.items()}
    print(f"{name}: chose {', '.join(tuned.values())}")
    tuned[_SAME_RATE] = tuned["mad"].replace("mad", "erm")
    variants = list(dict.fromkeys(tuned.values()))
    scores = paired(compare(data, data_set, out / "study", methods=variants, seeds=seeds, **design), oracle=False)
    return {method: scores[variant] for method, variant in tuned.items()}


def paired(study: dict, oracle: bool) -> dict[str, np.ndarray]:
    """Each method's scores by task and seed, in percent. A run under an oracle also records its score without it."""
    scores = defaultdict(list)
    for run in sorted(study["runs"], key=lambda run: (run["task"], run["seed"])):
        fair = [choice["score_without"] for choice in run.get("oracle", {}).values()]
        scores[run["variant"]].append(np.mean(fair) if fair and not oracle else run["test_mean"])
    return {name: 100 * np.array(each) for name, each in scores.items()}


def show(title: str, studies: list[dict[str, np.ndarray]]) -> None:
    scores = {name: np.concatenate([each[name] for each in studies]) for name in studies[0]}
    print(f"{title}: erm {scores['erm'].mean():.1f}, {len(scores['erm'])} pairs")
    pairs = [(name, "erm") for name in scores if name not in ("erm", _SAME_RATE)]
    if _SAME_RATE in scores:
        pairs.append(("mad", _SAME_RATE))
    for name, baseline in pairs:
        gain = scores[name] - scores[baseline]
        low, high = t_interval(gain)
        print(f"  {name} against {baseline}: {gain.mean():+.1f} ± {(high - low) / 2:.1f}", flush=True)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=[*MAD, *DSBF], default=[*MAD, *DSBF])
    options.add_argument("--seeds", type=int, default=3)
    options.add_argument("--out", type=Path, default=Path("runs/papers"))
    given, pooled = options.parse_args(), []
    quiet()
    print(hardware())
    for name in given.only:
        if name in MAD:
            pooled.append(mad_study(name, given.data, given.out / name, given.seeds))
            show(name, pooled[-1:])
            continue
        data_set, design = DSBF[name]
        study = compare(given.data, data_set, given.out / name, methods=["erm", "dsbf"], seeds=given.seeds, **design)
        show(name, [paired(study, oracle=False)])
        if study["selection"] == "oracle":
            show(f"{name}, at the checkpoint that an oracle picks on the test domain", [paired(study, oracle=True)])
    if len(pooled) > 1:
        show("MAD, pooled", pooled)


if __name__ == "__main__":
    main()
