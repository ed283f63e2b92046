import random
import shutil

import pandas as pd
import pytest
from runs import same_weights

import farshore


@pytest.mark.parametrize(("method", "tune"), [("auto", "head"), ("mad+dsbf", "head"), ("dsbf", "all")])
def test_moving_unlabeled_and_test_images_between_classes_changes_no_weight(toy, tmp_path, monkeypatch, method, tune):
    settings = toy("image") | {"method": method, "tune": tune, "unlabeled": "u,v", "test": "t"}
    moved, draws = shutil.copytree(settings["data"], tmp_path / "data"), random.Random(0)
    for path in sorted(moved.glob("[uvt]/*/*.png")):
        folder = path.parents[1] / draws.choice(["ant", "bee", "cow", "aardvark"])
        folder.mkdir(exist_ok=True)
        path.rename(folder / f"{draws.random()}.png")
    runs = []
    for name, data in (("first", settings["data"]), ("second", moved)):
        monkeypatch.setenv("FARSHORE_CACHE", str(tmp_path / f"{name}-cache"))
        runs.append(farshore.train(**settings | {"data": data}, out=tmp_path / name))
    assert runs[0].metrics["test_details"] != runs[1].metrics["test_details"]
    assert same_weights(tmp_path / "first", tmp_path / "second")


def test_a_test_domains_rows_change_neither_weights_nor_preprocessing(toy, tmp_path):
    settings = toy("table") | {"method": "dsbf", "unlabeled": "u", "test": "t"}
    table = pd.read_csv(settings.pop("data"))
    changed = table.copy()
    changed.loc[changed.domain == "t", ["x", "kind", "label"]] = [1e6, "new", "bee"]
    changed.loc[changed.domain == "u", "label"] = "cow"
    changed = pd.concat([changed[changed.domain == "u"][::-1], changed[changed.domain != "u"]])
    for name, data in (("first", table), ("second", changed)):
        farshore.train(data, **settings, out=tmp_path / name)
    assert same_weights(tmp_path / "first", tmp_path / "second")
    for path in (tmp_path / "first" / "preprocess").iterdir():
        assert path.read_bytes() == (tmp_path / "second" / "preprocess" / path.name).read_bytes()
