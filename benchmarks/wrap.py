"""Models from elsewhere on real data: whether a wrapped run gives their answers, and what 20 labels win back.

    python benchmarks/wrap.py DATA [forest timm sentiment] [--seeds 3] [--count 20]

Each model is trained or taken without farshore, and wrapped on held-out samples of its home domain. At each other
domain it is audited, `suggest` picks samples, their true labels go to `update`, and the other samples are scored before
and after. A seed changes the home split and the model's training; the sentiment model is fixed, so it has one.
"""

import json
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from common import hardware, parser, quiet
from fastapi.testclient import TestClient
from sklearn.ensemble import RandomForestClassifier

import farshore
from farshore.serving.app import make_app
from farshore.serving.service import Service

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@dataclass
class Case:
    model: Any
    home: pd.DataFrame
    sites: dict[str, pd.DataFrame]
    """Each has the inputs and `label`."""
    probabilities: Callable[[pd.DataFrame], pd.DataFrame]
    """The model's own, by class, found without farshore."""


def by_domain(table: pd.DataFrame, home: str, seed: int, most: int) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """Shuffled, so that the first rows are a random part."""
    groups = table.sample(frac=1, random_state=seed).groupby("domain")
    parts = {str(name): part.drop(columns="domain").reset_index(drop=True) for name, part in groups}
    return parts.pop(home), {name: part[:most] for name, part in parts.items()}


def forest(data: Path, seed: int, _: Path) -> Case:
    table = pd.read_parquet(data / "gas.parquet")
    home, sites = by_domain(table, min(table["domain"]), seed, 1000)
    train, held = home[: len(home) * 2 // 3], home[len(home) * 2 // 3 :]
    model = RandomForestClassifier(random_state=seed).fit(train.drop(columns="label"), train["label"])

    def probabilities(rows: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(model.predict_proba(rows.drop(columns="label")), columns=model.classes_)

    return Case(model, held, sites, probabilities)


def timm(data: Path, seed: int, folder: Path) -> Case:
    """An ImageNet ResNet-18, tuned whole for five epochs on 64 pixels."""
    import timm as library
    from PIL import Image

    files = sorted(file for file in (data / "cells").glob("*/*/*") if file.is_file())
    table = pd.DataFrame([(str(file), *file.parts[-3:-1]) for file in files], columns=["path", "domain", "label"])
    home, sites = by_domain(table, "tecom", seed, 400)
    train, held, names = home[: len(home) * 2 // 3], home[len(home) * 2 // 3 :], sorted(set(home["label"]))
    torch.manual_seed(seed)
    size = {"input_size": (3, 64, 64), "test_input_size": (3, 64, 64)}
    model = library.create_model("resnet18.tv_in1k", True, pretrained_cfg_overlay=size, num_classes=len(names))
    transform = library.data.create_transform(**library.data.resolve_model_data_config(model))

    def pixels(rows: pd.DataFrame) -> torch.Tensor:
        return torch.stack([transform(Image.open(path).convert("RGB")) for path in rows["path"]])

    x, y = pixels(train), torch.tensor([names.index(name) for name in train["label"]])
    optimizer = torch.optim.AdamW(model.parameters(), 2e-4)
    for _ in range(5):
        for rows in torch.randperm(len(x)).tensor_split(len(x) // 32):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()
    library.models.save_for_hf(model.eval(), folder / "model", {"label_names": names}, safe_serialization=True)

    def probabilities(rows: pd.DataFrame) -> pd.DataFrame:
        with torch.no_grad():
            return pd.DataFrame(model(pixels(rows)).softmax(1).numpy(), columns=names)

    return Case(folder / "model", held, sites, probabilities)


def sentiment(data: Path, seed: int, _: Path) -> Case:
    """On reviews of under 400 characters, to keep it quick."""
    from transformers import pipeline

    table = pd.read_csv(data / "amazon-reviews.csv").query("text.str.len() < 400 and domain in ('dvd', 'kitchen')")
    home, sites = by_domain(table, "dvd", seed, 150)
    model = pipeline("text-classification", SENTIMENT, top_k=None)

    def probabilities(rows: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame([{each["label"].lower(): each["score"] for each in row} for row in model([*rows["text"]])])

    return Case(SENTIMENT, home[:150], sites, probabilities)


def check_answers(run: farshore.Run, case: Case) -> str:
    rows = next(iter(case.sites.values()))[:40]
    own, inputs = case.probabilities(rows)[run.classes], rows.drop(columns="label")
    found, server = run.predict(inputs), TestClient(make_app(Service(run._opened)))
    if "path" in inputs:
        response = server.post(
            "/predict", files=[("files", (path, Path(path).read_bytes())) for path in inputs["path"]]
        )
    else:
        response = server.post("/predict", json={"inputs": json.loads(inputs.to_json(orient="records"))})
    same = found.labels == own.idxmax(axis=1).tolist() == [each["label"] for each in response.json()["predictions"]]
    difference = np.abs(found.probabilities - own.to_numpy()).max()
    return f"same labels, served too: {same}; probabilities within {difference:.0e}"


def mend(run: farshore.Run, site: pd.DataFrame, count: int, out: Path) -> tuple[str, float, float]:
    """The verdict without labels, and the accuracy before and after, on the samples that were not labeled."""
    inputs = site.drop(columns="label")
    verdict = run.audit({"site": inputs})["sites"]["site"]["verdict"]
    inputs.to_parquet(file := out.with_suffix(".parquet"))
    asked = run.suggest(file, count=count)
    if "path" in inputs:
        rows = pd.Index(inputs["path"]).get_indexer(asked["input"])
    else:
        rows = asked["input"].str.rpartition(":")[2].astype(int).to_numpy() - 1
    updated = run.update(asked.assign(label=site["label"].to_numpy()[rows]), unlabeled=file, out=out)
    rest = site.drop(index=rows)
    before, after = (
        np.mean(each.predict(rest.drop(columns="label")).labels == rest["label"]) for each in (run, updated)
    )
    return verdict, 100 * before, 100 * after


def main() -> None:
    cases = {each.__name__: each for each in (forest, timm, sentiment)}
    arguments = parser(__doc__)
    arguments.add_argument("models", nargs="*", default=list(cases))
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--count", type=int, default=20)
    arguments.add_argument("--set", type=json.loads, default={}, help="settings of wrap, as JSON")
    given = arguments.parse_args()
    quiet()
    print(hardware())
    for name in given.models:
        gains = []
        for seed in range(1 if name == "sentiment" else given.seeds):
            with tempfile.TemporaryDirectory() as place:
                case = cases[name](given.data, seed, folder := Path(place))
                run = farshore.wrap(case.model, case.home, out=folder / "run", report=False, set=given.set)
                home, doubted = 100 * run.metrics["validation"], run.metrics["wrapped"]["seems_trained_on_data"]
                print(f"{name}, seed {seed}: home {home:.1f}{', doubted' * doubted}; {check_answers(run, case)}")
                for site, rows in case.sites.items():
                    verdict, before, after = mend(run, rows, given.count, folder / site)
                    print(f"  {site}: {verdict}, {before:.1f} to {after:.1f}", flush=True)
                    gains += [after - before] * int(home - before > 15)
        if gains:
            spread = f"from {min(gains):.1f} to {max(gains):.1f}"
            print(f"{name}: where it lost over 15 points, {statistics.fmean(gains):.1f} won back, {spread}")


if __name__ == "__main__":
    main()
