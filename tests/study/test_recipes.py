import json
import statistics
import subprocess
import sys

import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import farshore
from farshore.cli import app
from farshore.data.index import Index
from farshore.runner.workspace import Workspace
from farshore.settings import Settings, parse
from farshore.storage.folder import RunFolder
from farshore.study.executor import Executor
from farshore.study.plan import make_plan
from farshore.study.published import match_published
from farshore.study.recipe import load_recipe, names

BENCHMARKS = {
    "pacs": ("image", "photo,art_painting,cartoon,sketch"),
    "vlcs": ("image", "Caltech101,LabelMe,SUN09,VOC2007"),
    "office-home": ("image", "Art,Clipart,Product,Real World"),
    "office-caltech-home": ("image", "amazon,caltech10,webcam,Art,Clipart,Product,Real_World"),
    "pointda": ("points", "modelnet,scannet,shapenet"),
    "amazon": ("sparse", "books,dvd,electronics,kitchen"),
    "gta5": ("segmentation", "GTA5,cityscapes"),
}


def plan_of(monkeypatch, name, domains=None, **flags):
    """On an index that has nothing but the benchmark's domains."""
    modality, usual = next(each for key, each in BENCHMARKS.items() if key in name)
    meta = pd.DataFrame({"domain": (domains or usual).split(","), "label": "x"})
    monkeypatch.setattr(Workspace, "read", lambda *_: Workspace(Index(modality, meta, meta), None))
    recipe = load_recipe(name)
    plan = make_plan(Executor(None, parse(Settings, recipe.settings | flags)), recipe.design, recipe.notes.spellings)
    return plan, match_published(recipe, plan)


@pytest.mark.parametrize("name", names())
def test_every_recipe_makes_a_valid_plan(monkeypatch, name):
    recipe = load_recipe(name)
    plan, published = plan_of(monkeypatch, name)
    assert len(plan.variants) > 1 and plan.chosen("tune") == "all"
    assert bool(published) == bool(recipe.published)
    if name.endswith("-reduced"):
        assert plan.settings.epochs <= 4 and (plan.settings.image_size or 0) <= 64 and len(plan.runs) <= 100
    elif published:
        for row, scores in published["scores"].items():
            assert len(scores) == len(recipe.published.cells(row))
            if len(scores) > len(plan.tasks) and (name, row) != ("dsbf-office-home-all-labeled", "dson"):
                mean = statistics.fmean(scores[task.name] for task in plan.tasks)
                assert mean == pytest.approx(scores["mean"], abs=6e-4), row


def test_published_scores_follow_the_datas_names_and_only_like_is_compared(monkeypatch):
    _, published = plan_of(monkeypatch, "mad-vlcs", "CALTECH,LABELME,PASCAL,SUN")
    assert published["scores"]["mad+acvc"] == {"PASCAL": 0.7615, "CALTECH": 0.4804, "mean": 0.6382}
    _, published = plan_of(monkeypatch, "dsbf-pacs", labeled="art_painting", test="photo")
    assert published["scores"] == {"erm": {"art_painting>photo": 0.9701}, "dsbf": {"art_painting>photo": 0.8894}}
    assert plan_of(monkeypatch, "mad-pacs", test="sketch")[1] is None
    assert plan_of(monkeypatch, "mad-pacs", "north,south")[1] is None


def test_flags_beat_the_recipe_and_set_beats_flags(toy, tmp_path, said):
    (tmp_path / "base.yaml").write_text("lr: 1e-2\nepochs: 9\nseed: 9\nmad.heads: 9\ndsu.p: 0.1\n")
    (tmp_path / "mine.yaml").write_text("extends: base.yaml\nmethod: mad\noptions: {mad: {heads: 2}}\n")
    given = toy("table") | {"epochs": 1, "seed": 8}
    run = farshore.train(**given, recipe=tmp_path / "mine.yaml", set={"seed": 7}, out=tmp_path / "a")
    settings = RunFolder(run.path).read_config().settings
    assert (settings.lr, settings.epochs, settings.seed, settings.options["mad"]["heads"]) == (0.01, 1, 7, 2)
    assert not [line for line in said if "no effect" in line]

    again = farshore.train(recipe=run.path / "config.yaml", out=tmp_path / "b")
    torch.testing.assert_close(*(RunFolder(each.path).read_weights() for each in (run, again)), rtol=0, atol=0)


def test_a_recipe_gives_a_study_and_its_published_rows(toy, tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "study: {protocol: single-source, methods: [erm, mad], seeds: 1, tasks: ['A:b,t']}\n"
        "published: {source: A paper, columns: [A, mean], scores: {erm: [12.34, null], mad: 50}}\n"
    )
    study = farshore.compare(**toy("table"), recipe=tmp_path / "mine.yaml", methods="erm", out=tmp_path / "study")
    assert study.metrics["published"] == {"source": "A paper", "scores": {"erm": {"a": 0.1234}}}
    for kind in ("csv", "md", "tex"):
        (line,) = [line for line in (study.path / f"table.{kind}").read_text().splitlines() if "12.34" in line]
        assert "erm (published)" in line


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epocs: 3", "mine.yaml: Unknown setting 'epocs'"),
        ("study: {seed: 3}", "study.seeds"),
        ("study: 3", "must map names"),
        ("extends: mine.yaml", "extends itself"),
        ("extends: mad-pac", "Did you mean 'mad-pacs'"),
        ("extends: gone.yaml", "is not a file"),
        ("published: {source: x, columns: [a], scores: {erm: [1, 2]}}", "for each column"),
    ],
)
def test_a_bad_recipe_is_refused(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(farshore.UsageError, match=message):
        load_recipe(tmp_path / "mine.yaml")


def test_a_printed_recipe_is_the_same_recipe(tmp_path):
    (tmp_path / "copy.yaml").write_text(CliRunner().invoke(app, ["recipes", "dsbf-pacs-reduced"]).stdout)
    assert load_recipe(tmp_path / "copy.yaml") == load_recipe("dsbf-pacs-reduced")


def test_listing_recipes_needs_no_torch():
    code = "import sys; sys.modules['torch'] = None; from farshore.cli import app; app(['recipes', '--json'])"
    listed = json.loads(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)
    assert [each["name"] for each in listed["recipes"] if each["description"]] == names()
