"""A default run, an updated run and an export hold no sample: a search of every file, for every data type."""

import base64
import json
import re
from functools import partial

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import farshore
from farshore import modalities
from farshore.data.read import read_index
from farshore.report.page import Page
from farshore.run.stripping import strip_run
from farshore.testing import toys

INCOMES = [f"{value:.4f}7" for value in np.random.default_rng(0).uniform(100, 900, 50)]
RARE = re.compile("|".join(["quokka[a-z]+", *map(re.escape, INCOMES)]).encode())
"""Each of these words and numbers is planted in one sample."""
PICTURES = (b"\x89PNG\r\n", b"\xff\xd8\xff\xe0", b"data:image/png", b"data:image/jpeg", b"/Subtype /Image")
SHORTEST_VECTOR = 8
"""Shorter ones are alike by chance."""


def rare_words(count, kind):
    return [f"quokka{kind}{chr(97 + number // 26)}{chr(97 + number % 26)}" for number in range(count)]


def planted(modality, data, folder):
    """The toy data, whose samples all have noise of their own, and the settings to read it with."""
    if modality not in ("table", "text"):
        return data, {}
    frame = pd.read_csv(data)
    frame["patient"] = rare_words(len(frame), "id")
    if modality == "text":
        frame["text"] += " " + pd.Series(rare_words(len(frame), "word"))
    else:
        frame[[f"noise{number}" for number in range(8)]] = np.random.default_rng(0).normal(size=(len(frame), 8))
        frame["mail"] = frame["kind"].where(frame.index % 4 > 0, pd.Series(rare_words(len(frame), "mail")))
        frame["income"] = INCOMES
    frame.to_csv(folder / "data.csv", index=False)
    return folder / "data.csv", {"id_column": "patient"}


def numeric_arrays(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        if value and all(isinstance(each, int | float) for each in value):
            yield np.array(value, float)
        else:
            yield from (array for each in value for array in numeric_arrays(each))


def arrays_in(path):
    if path.suffix == ".safetensors":
        return {name: each.double().numpy() for name, each in load_file(path).items()}
    if path.suffix == ".npz":
        return dict(np.load(path))
    if path.suffix == ".onnx":
        tensors = [each for each in onnx.load(path).graph.initializer if each.data_type != onnx.TensorProto.STRING]
        return {each.name: onnx.numpy_helper.to_array(each) for each in tensors}
    lines = {".json": lambda text: [text], ".jsonl": str.splitlines}.get(path.suffix)
    return dict(enumerate(numeric_arrays(list(map(json.loads, lines(path.read_text())))))) if lines else {}


def directions(vectors):
    """Without each vector's scale and offset."""
    vectors = np.nan_to_num(vectors.astype(float), posinf=0, neginf=0)
    vectors = vectors - vectors.mean(1, keepdims=True)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)


def holds_a_sample(array, views):
    """Whether a row, a column or a slice is one sample's vector, as it is or as its distance from the mean."""
    if array.ndim == 0 or not array.size:
        return False
    shapes = [array.reshape(len(array), -1), array.reshape(-1, array.shape[-1])]
    return any(
        (abs(directions(vectors) @ directions(samples).T) > 1 - 1e-5).any()
        for vectors in (*shapes, *(each.T for each in shapes))
        for view in views
        if vectors.shape[1] == view.shape[1]
        for samples in (view, view - view.mean(0))
    )


def views_of(run, index):
    """The samples as vectors: each member's features, also side by side, and its inputs."""
    model = run._model
    with torch.no_grad():
        views = [member.read(index).features.numpy() for _, member in model.members]
        views.append(np.concatenate(views, 1))
        for _, member in model.members:
            if torch.is_tensor(inputs := member.modality.decode(index)) and inputs.is_floating_point():
                views.append(inputs.to_dense().flatten(1).numpy())
    # A vector with one value that stands out, as that of one word, is like many others.
    return [view[(view != 0).sum(1) >= SHORTEST_VECTOR // 2] for view in views if view.shape[1] >= SHORTEST_VECTOR]


def search(folder, views, parent=None):
    """What is found, as pairs of a kind and a place."""
    found = set()
    for path in (each for each in folder.rglob("*") if each.is_file()):
        name, content = path.relative_to(folder).as_posix(), path.read_bytes()
        content += b"".join(map(base64.b64decode, re.findall(rb"svg\+xml;base64,([\w+/=]+)", content)))
        found |= {("text", f"{name}: {word.decode()}") for word in RARE.findall(content)[:1]}
        found |= {("picture", name) for mark in PICTURES if mark in content}
        before = arrays_in(parent / name) if parent and (parent / name).is_file() else {}
        for key, array in arrays_in(path).items():
            changes = [array - before[key]] if key in before and before[key].shape == array.shape else []
            if any(holds_a_sample(each, views) for each in (array, *changes)):
                found.add(("vector", f"{name}: {key}"))
    return found


def train(modality, toy, folder, **settings):
    given = toy(modality) | dict(toys.toy(modality).settings) | {"test": "t", "report": True}
    given["data"], reading = planted(modality, given["data"], folder)
    if modality in ("table", "text"):  # These are quick with all of `auto`'s own models, or with counts of words.
        given = {name: given[name] for name in ("data", "labeled", "test")}
        given |= {"backbone": "mlp", "epochs": 2} if modality == "text" else {}
    options = {name: given.pop(name) for name in list(given) if "." in name}
    run = farshore.train(**given | reading | settings, set=options, out=folder / "run")
    return run, read_index(given["data"], run._opened.config.settings, run.classes), given["data"]


def updated(run, data, folder):
    """With labels that the model gets wrong, so that it has to change; for masks, without labels."""
    if run.metrics["target_type"] == "mask":
        return run.update(unlabeled=data / "b" / "images", adapt="adabn", out=folder / "updated")
    site = data / "b" if (data / "b").is_dir() else data / "b_train.svmlight"
    if data.is_file():
        pd.read_csv(data).query("domain != 'a'").drop(columns="label").to_csv(site := folder / "site.csv", index=False)
    table = run.suggest(site, count=10)
    table["label"] = [run.classes[run.classes.index(name) - 1] for name in table["prediction"]]
    return run.update(table, unlabeled=site, out=folder / "updated")


@pytest.fixture
def _few_charts(monkeypatch):
    """Charts take most of a report's time. Only those without a caption are sheets of pictures."""
    chart = Page.chart
    monkeypatch.setattr(Page, "chart", lambda *given: None if given[3:] or given[1] == "scores" else chart(*given))
    monkeypatch.setattr("farshore.report.embedding._tsne", lambda features, _: features[:, :2].tolist())


@pytest.mark.usefixtures("_few_charts")
@pytest.mark.parametrize("modality", modalities.names())
def test_no_sample_is_found(toy, tmp_path, modality):
    run, index, data = train(modality, toy, tmp_path)
    find = partial(search, views=views_of(run, index))
    assert find(run.path) == set() and not (run.path / "checkpoint").exists()
    run = updated(parent := run, data, tmp_path)
    assert run.metrics["update"]["changed"] and find(run.path, parent=parent.path) == set()
    run.export(tmp_path / "export" / "model.onnx")
    assert find(tmp_path / "export") == set()


@pytest.mark.usefixtures("_few_charts")
@pytest.mark.parametrize(("modality", "kinds"), [("image", {"picture", "vector"}), ("text", {"text", "vector"})])
def test_the_search_finds_the_samples_of_a_run_that_keeps_them_until_it_is_stripped(toy, tmp_path, modality, kinds):
    run, index, _ = train(modality, toy, tmp_path, keep="previews")
    views = views_of(run, index)
    assert {kind for kind, _ in search(run.path, views)} >= kinds
    strip_run(run._opened, tmp_path / "stripped")
    assert search(tmp_path / "stripped", views) == set()


def test_the_search_finds_a_sample_in_the_change_of_a_weight(tmp_path):
    samples, weights = np.random.default_rng(0).normal(size=(2, 20, 16))
    for name, step in (("parent", 0), ("child", 0.01)):
        (tmp_path / name).mkdir()
        np.savez(tmp_path / name / "model.npz", head=weights[:3].T + step * (samples[7, :, None] + 2))
    assert search(tmp_path / "child", [samples]) == set()
    assert search(tmp_path / "child", [samples], tmp_path / "parent") == {("vector", "model.npz: head")}
