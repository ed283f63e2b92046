"""Speed as ratios to baselines that are measured in the same run. Use a quiet machine.

training  ResNet-18, 224 px, batch 32, against a plain loop with the same augmentation
cold      PACS photo to a trained model from an empty cache, against 50 epochs of that loop
study     4 tasks, 3 methods and 3 seeds on cached features, against separate commands
efforts   a whole run on the cells from an empty cache: `--effort standard` against `fast`
predict   1,000 files to a CSV, against the bare forward pass
"""

import json
import sys
import tempfile
from functools import cache
from pathlib import Path

from common import FARSHORE, hardware, link_sample, measure, parser

BASELINES = [sys.executable, Path(__file__).with_name("baselines.py")]
DOMAINS, METHODS = ("art_painting", "cartoon", "photo", "sketch"), ("ridge", "erm", "mad")
EPOCHS = 2
TRAINING = ["--method", "erm", "--backbone", "resnet18.a1_in1k", "--tune", "all", "--batch-size", 32, "--json"]
TRAINING += [f"--set={each}" for each in ("image.jitter=0.3", "image.hue=0.3", "image.greyscale=0.1", "report=false")]
FAST = ["--effort", "fast"]


@cache
def photos(pacs: Path, scratch: Path) -> Path:
    return link_sample(pacs / "photo", scratch / "photos", 5)


@cache
def plain_rate(pacs: Path, scratch: Path) -> float:
    """Images a second, with or without loader processes, whichever is faster."""
    runs = [measure(*BASELINES, "train", photos(pacs, scratch), EPOCHS, workers) for workers in (0, 2)]
    return 1 / min(float(run.output) for run in runs)


def training(pacs: Path, scratch: Path) -> str:
    words = [*TRAINING, "--epochs", EPOCHS, "--device", "cpu"]
    plain = plain_rate(pacs, scratch)
    run = measure(*FARSHORE, "train", photos(pacs, scratch), *words, "--out", scratch / "training")
    ours = json.loads(run.output)["train_samples_per_second"]
    return f"{ours:.1f} images/s against {plain:.1f}: {ours / plain:.2f}x"


def cold(pacs: Path, scratch: Path) -> str:
    words = [*FAST, "--device", "cpu", "--json", "--out", scratch / "cold"]
    run = measure(*FARSHORE, "train", pacs / "photo", *words, FARSHORE_CACHE=str(scratch / "cache"))
    plain = 50 * json.loads(run.output)["samples"]["train"] / plain_rate(pacs, scratch)
    return f"{run.seconds:.0f} s against {plain:.0f} s: {plain / run.seconds:.1f}x"


def efforts(pacs: Path, scratch: Path) -> str:
    words = [*FARSHORE, "train", pacs.with_name("cells") / "tecom", "--device", "cpu"]
    fast, standard = (
        measure(
            *words, "--effort", each, "--out", scratch / each, FARSHORE_CACHE=str(scratch / f"{each}-cache")
        ).seconds
        for each in ("fast", "standard")
    )
    return f"{standard:.0f} s against {fast:.0f} s: {standard / fast:.1f}x as long"


def study(pacs: Path, scratch: Path) -> str:
    """Each task and method runs once as a command, and counts for its three seeds."""
    measure(*FARSHORE, "train", pacs, *FAST, "--labeled", "photo", "--out", scratch / "fills-the-cache")
    separate = 3 * sum(
        measure(*FARSHORE, "train", pacs, "--labeled", each, "--method", name, "--out", scratch / each / name).seconds
        for each in DOMAINS
        for name in METHODS
    )
    words = ["--protocol", "single-source", "--methods", ",".join(METHODS), "--seeds", 3, "--out", scratch / "study"]
    together = measure(*FARSHORE, "compare", pacs, *words).seconds
    return f"{together:.0f} s against {separate:.0f} s: {separate / together:.1f}x"


def predict(pacs: Path, scratch: Path) -> str:
    measure(*FARSHORE, "train", photos(pacs, scratch), *FAST, "--set", "report=false", "--out", scratch / "model")
    folder = link_sample(pacs, scratch / "thousand", 10)
    bare = float(measure(*BASELINES, "forward", sum(path.is_file() for path in folder.rglob("*"))).output)
    words = ["--device", "cpu", "--out", scratch / "predictions.csv"]
    ours = measure(*FARSHORE, "predict", scratch / "model", folder, *words).seconds
    return f"{ours:.0f} s, start-up included, against {bare:.0f} s: {bare / ours:.2f}x"


if __name__ == "__main__":
    measures = {each.__name__: each for each in (training, cold, efforts, study, predict)}
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    arguments = options.parse_args()
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.only:
            print(f"{name}: {measures[name](arguments.data / 'pacs', Path(folder))}", flush=True)
