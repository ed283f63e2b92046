"""Speed as ratios to an earlier commit, or to importing pandas, in the same run. Use a quiet machine.

features  the first pass of DINOv2-small over images, without start-up
training  ResNet-18 trained whole, 224 px, batch 32
predict   the whole command on one image
cells, aerial, cracks, reviews
          `auto` from an empty cache on images, masks and text, with each version's score; give --commit c010b72
limit     the same four with --time-limit, in this version alone
together  two commands at once against one, in this version alone
startup   `--help`, and `check` on a small table, against `python -c "import pandas"`
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from common import FARSHORE, Measured, hardware, link_sample, measure, parser
from speed import TRAINING

_PASS = """
import sys, time, farshore.machine
farshore.machine.keep_freed_memory()  # As the command line does.
run = farshore.load(sys.argv[1], device="cpu")
run.predict(sys.argv[2])
started = time.perf_counter()
run.predict(sys.argv[3])
print(time.perf_counter() - started)
"""


@dataclass
class Version:
    source: Path
    scratch: Path

    def run(self, *command: object, cache: str = "cache") -> Measured:
        return measure(*command, PYTHONPATH=str(self.source), FARSHORE_CACHE=str(self.scratch / cache))

    def frozen_model(self, data: Path) -> Path:
        if not (out := self.scratch / "model").exists():
            photos = link_sample(data / "pacs" / "photo", self.scratch / "few", 40)
            self.run(*FARSHORE, "train", photos, "--method", "ridge", "--set", "report=false", "--out", out)
        return out


def features(version: Version, data: Path) -> float:
    model, images = version.frozen_model(data), link_sample(data / "pacs" / "cartoon", version.scratch / "many", 12)
    return float(version.run(sys.executable, "-c", _PASS, model, version.scratch / "few", images).output)


def training(version: Version, data: Path) -> float:
    photos = link_sample(data / "pacs" / "photo", version.scratch / "photos", 8)
    words = [*TRAINING, "--epochs", 2, "--device", "cpu", "--out", version.scratch / "whole"]
    return 100 / json.loads(version.run(*FARSHORE, "train", photos, *words).output)["train_samples_per_second"]


def predict(version: Version, data: Path) -> float:
    command = [*FARSHORE, "predict", version.frozen_model(data), min((data / "pacs" / "sketch").glob("*/*"))]
    return min(version.run(*command, "--out", version.scratch / f"{n}.csv", cache=str(n)).seconds for n in range(3))


@dataclass(frozen=True)
class Case:
    """A data set in which every domain is thinned to every nth sample."""

    path: str
    labeled: str
    every: int

    def write(self, data: Path, scratch: Path) -> Path:
        if not (thinned := scratch / self.path).exists():
            source = data / self.path
            if source.is_file():
                pd.read_csv(source)[:: self.every].to_csv(thinned, index=False)
            for folder in {file.parent for file in source.rglob("*") if file.is_file() and file.parent != source}:
                link_sample(folder, thinned / folder.relative_to(source), self.every)
        return thinned

    def run(self, version: Version, data: Path, *more: object) -> tuple[float, float]:
        """The seconds of the whole command, and its mean score on the other domains."""
        words = [self.write(data, version.scratch.parent), "--labeled", self.labeled, "--json", *more]
        words += [] if self.path == "cracks" else ["--metric", "balanced-accuracy"]
        found = version.run(*FARSHORE, "train", *words, "--out", version.scratch / self.labeled, cache=self.path)
        return found.seconds, 100 * statistics.fmean(json.loads(found.output)["test"].values())


CASES = {
    "cells": Case("cells", "tecom", 2),
    "aerial": Case("aerial", "scale0", 4),
    "cracks": Case("cracks", "road", 4),
    "reviews": Case("amazon-reviews.csv", "books", 11),
}


_LIMIT_SECONDS = 40


def limit(version: Version, data: Path) -> str:
    limited = Version(version.source, version.scratch.with_name("limited"))
    found = {name: case.run(limited, data, "--time-limit", _LIMIT_SECONDS) for name, case in CASES.items()}
    each = (f"{name} {seconds / _LIMIT_SECONDS:.2f}x, score {score:.1f}" for name, (seconds, score) in found.items())
    return f"of {_LIMIT_SECONDS} s, the whole command takes: {'; '.join(each)}"


def together(version: Version, data: Path) -> str:
    def train(name: str) -> None:
        version.run(*FARSHORE, "train", data / "heart.csv", "--labeled", "cleveland", "--out", version.scratch / name)

    seconds = []
    for names in ["warm"], ["alone"], ["first", "second"]:
        started = time.perf_counter()
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(train, names))
        seconds.append(time.perf_counter() - started)
    return f"{seconds[2]:.1f} s against {seconds[1]:.1f} s for one: {seconds[2] / seconds[1]:.2f}x as long"


def startup(data: Path) -> str:
    commands = [sys.executable, "-c", "import pandas"], [*FARSHORE, "--help"], [*FARSHORE, "check", data / "heart.csv"]
    pandas, usage, check = (min(measure(*command).seconds for _ in range(5)) for command in commands)
    return f"--help {usage / pandas:.2f}x and check {check / pandas:.2f}x of pandas' {pandas:.2f} s"


def _ratio(before: float, now: float) -> str:
    return f"{now:.1f} s against {before:.1f} s: {before / now:.2f}x"


def main() -> None:
    measures = {each.__name__: each for each in (features, training, predict)}
    options = parser(__doc__)
    options.add_argument("--commit", default="10adf59")
    options.add_argument(
        "--only", nargs="+", choices=[*measures, *CASES, "limit", "together", "startup"], default=[*measures, "startup"]
    )
    given, root = options.parse_args(), Path(__file__).parents[1]
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        archive = subprocess.run(["git", "archive", given.commit, "src"], cwd=root, check=True, capture_output=True)
        subprocess.run(["tar", "-x"], cwd=scratch, input=archive.stdout, check=True)
        versions = Version(scratch / "src", scratch / "before"), Version(root / "src", scratch / "now")
        for name in given.only:
            if name == "startup":
                print(f"startup: {startup(given.data)}", flush=True)
            elif alone := {"limit": limit, "together": together}.get(name):
                print(f"{name}: {alone(versions[1], given.data)}", flush=True)
            elif name in CASES:
                (before, old), (now, new) = (CASES[name].run(version, given.data) for version in versions)
                print(f"{name}: {_ratio(before, now)}; the score is {new:.1f} against {old:.1f}", flush=True)
            else:
                print(f"{name}: {_ratio(*(measures[name](version, given.data) for version in versions))}", flush=True)


if __name__ == "__main__":
    main()
