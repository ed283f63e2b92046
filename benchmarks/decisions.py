"""Checks of `--min-recall`, `--coverage`, the suspect labels and `compare --dry-run` on real data.

python benchmarks/decisions.py DATA guarantees --draws 40
python benchmarks/decisions.py DATA suspects --draws 2
python benchmarks/decisions.py DATA dry-run
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import pandas as pd
from common import hardware, parser, quiet

import farshore

_TRAINING_ROWS, _DIGITS_STEP, _WRONG_SHARE = 600, 2, 0.05


def guarantees(data: Path, scratch: Path, draws: int) -> None:
    """Trains on random rows of the white wines, and counts on all the others. A wine is good from a quality of 7."""
    wines = pd.read_csv(data / "wine.csv").query("domain == 'white'").drop_duplicates()
    wines = wines.assign(label=np.where(wines.pop("quality") >= 7, "good", "plain"))
    for method in ("linear", "trees"):
        recalls, coverages = [], []
        for seed in range(draws):
            rest = wines.drop((train := wines.sample(_TRAINING_ROWS, random_state=seed)).index)
            settings = {"labeled": "white", "method": method, "min_recall": {"good": 0.9}, "report": False}
            run = farshore.train(train, **settings, keep="nothing", seed=seed, out=scratch / f"{method}{seed}")
            said = run.predict(rest.drop(columns=["domain", "label"]), coverage=0.9)
            recalls.append(np.mean(np.array(said.labels)[rest["label"] == "good"] == "good"))
            coverages.append(np.mean([label in each for label, each in zip(rest["label"], said.sets, strict=True)]))
        print(
            f"{method}: recall of 90% held in {np.sum(np.array(recalls) >= 0.9)} of {draws} draws, "
            f"{np.mean(recalls):.1%} on average; sets cover {np.mean(coverages):.1%} ± {np.std(coverages):.1%}"
        )


def suspects(data: Path, scratch: Path, draws: int) -> None:
    """Gives 5% of the labels another class at random, and looks for them among as many top suspects."""
    gas = pd.read_parquet(data / "gas.parquet")
    files = sorted(path for path in (data / "digits" / "mnist").rglob("*.*") if path.parent.name.isdigit())[
        ::_DIGITS_STEP
    ]
    digits = pd.DataFrame({"domain": "mnist", "label": [each.parent.name for each in files], "path": map(str, files)})
    for name, table in (("gas", gas[gas["domain"].isin(gas["domain"].unique()[:2])]), ("digits", digits)):
        for seed in range(draws):
            generator, labels = np.random.default_rng(seed), table["label"].to_numpy(copy=True)
            wrong = generator.choice(len(table), round(_WRONG_SHARE * len(table)), replace=False)
            labels[wrong] = [generator.choice(sorted(set(labels) - {label})) for label in labels[wrong]]
            table.assign(label=labels, row=range(len(table))).to_csv(file := scratch / "data.csv", index=False)
            settings = {"labeled": list(table["domain"].unique()), "id_column": "row", "report": False, "seed": seed}
            run = farshore.train(file, **settings, effort="fast", out=scratch / f"{name}{seed}")
            top = pd.read_csv(run.path / "analysis" / "label_suspects.csv")["input"][: len(wrong)]
            found = np.isin(top.str.removeprefix("row ").astype(int) - 1, wrong).mean()
            print(f"{name}, seed {seed}, {run.metrics['method']}: {found:.0%} of {len(wrong)} wrong labels found")


@mock.patch("time.monotonic", time.process_time)
def dry_run(data: Path, scratch: Path, _: int) -> None:
    """On the processor's clock, so that other programs have no part in it."""
    for name, methods in (("heart.csv", "linear,erm"), ("gas.parquet", "erm"), ("emg", "erm")):
        study = {"protocol": "single-source", "methods": methods, "seeds": 1, "out": scratch / name, "report": False}
        study |= {"epochs": 5} if name == "emg" else {}
        estimate = farshore.compare(data / name, **study, dry_run=True).metrics["dry_run"]["estimated_seconds"]
        started = time.monotonic()
        farshore.compare(data / name, **study)
        print(f"{name}, {methods}: the estimate is {estimate / (time.monotonic() - started):.2f} times the true time")


if __name__ == "__main__":
    checks = {"guarantees": guarantees, "suspects": suspects, "dry-run": dry_run}
    options = parser(__doc__)
    options.add_argument("check", choices=checks)
    options.add_argument("--draws", type=int, default=2)
    arguments = options.parse_args()
    quiet()
    print(hardware())
    with TemporaryDirectory() as folder:
        checks[arguments.check](arguments.data, Path(folder), arguments.draws)
