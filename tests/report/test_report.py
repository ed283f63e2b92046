import importlib.util
import json
import shutil
from unittest import mock
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from target_data import text_of
from typer.testing import CliRunner

import farshore
from farshore.cli import app
from farshore.errors import UsageError
from farshore.report import charts, collection, embedding, write, write_report
from farshore.report.analysis import Analysis, StoredRun
from farshore.report.page import Page
from farshore.storage.folder import RunFolder
from farshore.testing import toys

SMALL = {"labeled": "a", "epochs": 2, "batch_size": 8, "device": "cpu", "keep": "previews"}
IMAGE = SMALL | {"backbone": "convnet", "image_size": 16, "method": "mad+dsbf", "unlabeled": "u", "test": "t"}
ODD = ["<script>alert(1)</script>", "$x^$", "猫", "=1+1", "_a\x07b"]
QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    for modality in ("image", "table"):
        toys.write_data(modality, root / modality)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FARSHORE_CACHE", str(root / "cache"))
        yield root


@pytest.fixture(scope="module")
def run(root):
    return farshore.train(root / "image", out=root / "run", curves=True, figures="all", tensorboard=True, **IMAGE).path


@pytest.fixture(scope="module")
def study(root):
    design = {"tasks": ["a:t:u,v"], "methods": "erm,mad,dann", "grid": {"mad.heads": [1, 2], "unlabeled": [1, 2]}}
    settings = {"backbone": "convnet", "image_size": 16, "epochs": 1, "batch_size": 8, "keep": "previews"}
    return farshore.compare(root / "image", out=root / "study", seeds=2, **design, **settings).path


@pytest.fixture(scope="module")
def odd(root):
    """Labels that no model can learn, under names that a page or a chart might interpret."""
    rows = [(domain, label, n % 7, "<b>x</b>") for domain in ("a", "../$t_$") for n, label in enumerate(ODD * 6)]
    frame = pd.DataFrame(rows, columns=["domain", "label", "x", "kind"])
    return farshore.train(frame, out=root / "odd", figures="tsne", **SMALL).path


def metrics_of(folder):
    return json.loads((folder / "metrics.json").read_text())


def table_run(root, out, **settings):
    """Without the two figures that take longest."""
    with mock.patch.object(charts, "scatter"), mock.patch.object(embedding, "_tsne", lambda x, _: x[:, :2].tolist()):
        return farshore.train(root / "table" / "data.csv", out=out, **SMALL | {"test": "t"} | settings)


def test_a_run_opens_with_its_answer_and_has_every_section(run):
    text, part = text_of(run), metrics_of(run)["test_details"]["t"]
    answer = text.partition("How well it travels")[2].partition("Class by class")[0]
    assert f"accuracy is {100 * part['score']:.1f}% on t" in answer
    assert f"{100 * part['interval'][0]:.1f} to {100 * part['interval'][1]:.1f}%" in answer
    assert "commonest answer 50.0%" in answer
    assert "could not" not in text
    saved = {path.name for path in (run / "figures").iterdir()}
    charted = "scores learning loss confusion-t gradcam frequency head-shares pseudo-labels-u"
    charted += " tsne-by-class-after-stage-1-train tsne-by-domain-after-stage-2-filter"
    assert {f"{name}.pdf" for name in charted.split()} <= saved
    drawn = (run / "figures" / "learning.svg").read_text()
    assert all(label in drawn for label in ("MAD stage 2", "stage 2: filter", "t (test)", "u (unlabeled)"))


def test_curves_end_at_the_final_score(run):
    lines = Analysis(RunFolder(run)).read("curves")["lines"]
    assert (lines[0]["domain"], lines[0]["scores"][-1]) == ("t", metrics_of(run)["test"]["t"])


def test_the_report_leaves_the_model_as_it_was(root, run, tmp_path):
    settings = IMAGE | {"curves": True, "figures": "frequency"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(write, "write_report", lambda *_: None)
        reported = farshore.train(root / "image", out=tmp_path / "a", **settings)
    plain = farshore.train(root / "image", out=tmp_path / "b", report=False, **IMAGE)
    live, saved = (each.predict(root / "image" / "t").probabilities for each in (reported, plain))
    np.testing.assert_array_equal(live, saved)
    assert sorted(path.name for path in (plain.path / "analysis").iterdir()) == ["confusion.npz", "label_suspects.csv"]
    assert not (plain.path / "report.html").exists()


def test_a_copy_without_model_or_data_gives_the_same_page(odd, tmp_path):
    copy = shutil.copytree(odd, tmp_path / "copy", ignore=shutil.ignore_patterns("*.safetensors", "*.html", "figures"))
    result = CliRunner().invoke(app, ["report", str(copy)])
    assert result.stdout.strip() == str(copy / "report.html")
    assert (copy / "report.html").read_bytes() == (odd / "report.html").read_bytes()


def test_names_stay_text(odd):
    page = (odd / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page and "<b>x" not in page
    assert all(name in text_of(odd) for name in (*ODD[:4], "kind: <b>x</b>"))
    assert "could not" not in text_of(odd)
    for name in ("confusion-t", "tsne-by-class"):
        labels = {text.strip() for text in ElementTree.parse(odd / "figures" / f"{name}.svg").getroot().itertext()}
        assert {"$x^$", "猫", "_a\ufffdb"} <= labels
    assert "'=1+1" in (odd / "figures" / "classes.csv").read_text(encoding="utf-8")


def test_mistakes_are_the_most_confident_wrong_answers(root, tmp_path):
    frame = pd.read_csv(root / "table" / "data.csv")
    frame.loc[frame["domain"] == "b", "label"] = ["ant", "bee", "cow", "cow", "ant"] * 2
    trained = farshore.train(frame, out=tmp_path, **SMALL | {"test": "b"})
    tested = frame[frame["domain"] == "b"]
    said = trained.predict(tested.drop(columns=["domain", "label"]))
    wrong = sorted(said.confidences[np.array(said.labels) != tested["label"].to_numpy()], reverse=True)
    items = Analysis(RunFolder(tmp_path)).read("mistakes")["items"]
    assert wrong and [item["confidence"] for item in items] == pytest.approx(wrong, abs=1e-5)
    true, predicted, counts = Analysis(RunFolder(tmp_path)).read_confusion(1)
    assert np.bincount(true, counts).tolist() == [4, 2, 4] and counts[true != predicted].sum() == len(wrong)


def test_without_a_test_domain_it_says_so_and_a_resumed_run_gets_its_report(root, tmp_path):
    table_run(root, tmp_path, test=(), report=False)
    table_run(root, tmp_path, test=(), resume=True)
    assert "Transfer was not measured" in text_of(tmp_path)
    assert (tmp_path / "figures" / "confusion-validation.svg").is_file()


@pytest.mark.parametrize(
    ("update", "words"),
    [
        ({"site": {"before": 0.5, "after": 0.8}}, "went from 50.0% to 80.0%. Why. accuracy before after the new site"),
        ({"old_domain": {"before": 0.9, "after": 0.875}}, "the old domain 90.0% 87.5%"),
        ({"changed": False}, "left the model as it is. Why."),
    ],
)
def test_an_updated_run_opens_with_its_scores_before_and_after(odd, tmp_path, update, words):
    update = {"changed": True, "reason": "Why.", "site": None, "old_domain": None, "labeled": 20} | update
    stored = StoredRun(RunFolder(odd), metrics_of(odd) | {"parent": "old", "update": update})
    with mock.patch.object(Page, "chart"):
        write.run_page(stored, save_figures=False).write(tmp_path / "report.html")
    assert words in text_of(tmp_path) and "could not" not in text_of(tmp_path)


def broken(*_, **__):
    raise RuntimeError("out of ink")


def test_a_failed_figure_is_noted_and_the_others_are_drawn(root, tmp_path, monkeypatch):
    monkeypatch.setitem(collection._COLLECTORS, "tsne", broken)
    monkeypatch.setattr(charts, "matrix", broken)
    table_run(root, tmp_path)
    assert "could not be computed: RuntimeError: out of ink" in text_of(tmp_path)
    assert "could not be drawn: RuntimeError: out of ink" in text_of(tmp_path)
    assert (tmp_path / "figures" / "learning.svg").is_file()


def test_a_failed_page_does_not_cost_the_run(root, tmp_path, monkeypatch):
    monkeypatch.setattr(write, "run_page", broken)
    monkeypatch.setattr(embedding, "_SECONDS", -1)
    table_run(root, tmp_path)
    assert farshore.load(tmp_path).metrics["test"].keys() == {"t"}
    assert "figures=tsne" in Analysis(RunFolder(tmp_path)).read("notes")["tsne"]


@pytest.mark.parametrize(("modality", "figure"), [("segmentation", "masks"), ("points", "mistakes")])
def test_pictures_of_other_data_types(root, tmp_path, modality, figure):
    data = toys.write_data(modality, tmp_path / "data")
    if modality == "points":
        for old, new in ("ant", "x"), ("cow", "ant"), ("x", "cow"):
            (data / "t" / old).rename(data / "t" / new)
    model = {"backbone": "convnet", "image_size": 16} if modality == "segmentation" else {}
    trained = farshore.train(data, out=tmp_path / "run", **SMALL | model | {"test": "t", "epochs": 1})
    assert (trained.path / "figures" / f"{figure}.pdf").is_file()
    assert "could not" not in text_of(trained.path)


def test_bad_options_are_refused_before_training(root, tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="Did you mean 'gradcam'"):
        table_run(root, tmp_path / "run", figures="grad-cam")
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name, *rest: None if name == "tensorboard" else find(name))
    with pytest.raises(UsageError, match="pip install tensorboard"):
        table_run(root, tmp_path / "run", tensorboard=True)
    assert not (tmp_path / "run").exists()


def test_only_finished_runs_and_studies_have_a_report(run, tmp_path):
    with pytest.raises(UsageError, match="neither a run nor a study"):
        write_report(tmp_path)
    shutil.copy(run / "config.yaml", tmp_path)
    with pytest.raises(UsageError, match="--resume"):
        write_report(tmp_path)
    (tmp_path / "metrics.json").write_text("[]")
    with pytest.raises(UsageError, match=r"metrics\.json"):
        write_report(tmp_path)


def test_tensorboard_mirrors_the_log(run):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    found = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("validation/loss")
    logged = [record for record in RunFolder(run).read_log() if record["event"] == "validation"]
    assert [each.step for each in found] == [record["step"] for record in logged]
    assert [each.value for each in found] == pytest.approx([record["loss"] for record in logged])


def test_a_study_is_set_against_plain_training(study):
    text, metrics = text_of(study), metrics_of(study)
    difference = metrics["summary"][metrics["selected"]["mad"]]["difference"]
    assert f"{100 * difference['mean']:+.1f} points against plain training" in text
    assert "could not" not in text
    assert all(f"{variant}: " in text for variant in metrics["selected"].values())  # Grad-CAM's captions.
    saved = {path.name for path in (study / "figures").iterdir()}
    assert {"sensitivity-mad-heads.svg", "sensitivity-unlabeled.svg", "ablations.pdf", "tasks.csv"} <= saved


def test_a_study_names_failures_and_published_scores_even_without_its_runs(study, tmp_path):
    metrics = metrics_of(study)
    task = metrics["runs"][0]["task"]
    metrics["failures"] = [{"variant": "erm", "task": task, "seed": 2, "error": "the loss became NaN"}]
    metrics["published"] = {"source": "A paper", "scores": {"erm": {"mean": 0.123}}}
    (tmp_path / "metrics.json").write_text(json.dumps(metrics))
    shutil.copy(study / "study.yaml", tmp_path)
    write_report(tmp_path)
    assert all(part in text_of(tmp_path) for part in ("the loss became NaN", "erm, published 12.3%", "A paper"))
    assert "could not" not in text_of(tmp_path)


def wide_page(path):
    page = Page(None, "Wide", "")
    with page.section("Tables"):
        for count in (3, 7, 30):
            header = ["class", *(f"hospital-{number}" for number in range(count))]
            page.table("wide", header, [[name, *np.linspace(0, 1, count).tolist()] for name in ("x" * 90, "猫" * 20)])
    page.write(path)
    return path


def test_pages_in_a_browser(run, study, odd, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=QUIET.split())
        page, errors, requests = browser.new_page(viewport={"width": 360, "height": 740}), [], []
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        addresses = [(folder / "report.html").as_uri() for folder in (run, study, odd)]
        for address in addresses:
            page.goto(address)
            images = page.evaluate(_IMAGES)
            assert len(images) >= 5
            assert all(image["alt"] and image["width"] > 60 for image in images)
            assert all(image["colours"] > 10 for image in images)
            assert page.evaluate("document.documentElement.scrollWidth") <= 360
        addresses.append(wide_page(tmp_path / "wide.html").as_uri())
        page.goto(addresses[-1])
        for media, width in (("screen", 360), ("print", 700), ("screen", 1200)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 740})
            cells = page.evaluate(_CELLS)
            assert len(cells) == 80 and all(cell == {"inside": True, "titled": True, "lines": 1} for cell in cells)
        browser.close()
    assert errors == []
    assert [url for url in requests if not url.startswith("data:")] == addresses


_IMAGES = """[...document.images].map(image => {
    const pen = new OffscreenCanvas(200, 200).getContext("2d");
    pen.drawImage(image, 0, 0, 200, 200);
    const colours = new Set(new Uint32Array(pen.getImageData(0, 0, 200, 200).data.buffer)).size;
    return {alt: image.alt, width: image.clientWidth, colours};
})"""
_CELLS = """[...document.querySelectorAll("td")].map(cell => {
    const text = new Range(), table = cell.closest("table");
    text.selectNodeContents(cell);
    return {
        inside: text.getBoundingClientRect().right <= cell.closest("section").getBoundingClientRect().right,
        titled: table.tHead.offsetHeight > 0 || getComputedStyle(cell, "::before").content.includes("hospital"),
        lines: text.getClientRects().length,
    };
})"""
