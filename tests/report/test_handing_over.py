"""The model card, a run on the hub, views for a notebook, and a study's dry run."""

import json
import shutil
from pathlib import Path

import huggingface_hub
import pandas as pd
import pytest
from runs import cli

import farshore
from farshore.report.card import write_card
from farshore.report.scoring import study_notes
from farshore.storage.folder import RunFolder

ODD = "<b>|*x*"


@pytest.fixture(scope="module")
def settings(toy):
    frame = pd.read_csv(toy("table")["data"]).replace({"label": {"ant": ODD}, "domain": {"b": "<i>"}})
    return {"data": frame, "labeled": "a", "test": ["t", "<i>"], "method": "linear", "report": False}


@pytest.fixture(scope="module")
def run(settings, tmp_path_factory):
    return farshore.train(**settings, out=tmp_path_factory.mktemp("run"))


def test_the_hubs_client_reads_the_card(run, tmp_path):
    folder = RunFolder(shutil.copytree(run.path, tmp_path / "run"))
    (folder.preprocess / "pretrained.json").write_text('{"name": "some/model", "revision": "abc", "licence": "mit"}')
    write_card(folder, run.metrics)
    card = huggingface_hub.ModelCard.load(folder.path / "README.md")
    assert (card.data.library_name, card.data.base_model) == ("farshore", ["some/model"])
    scores = {each.dataset_name: each.metric_value for each in card.data.eval_results}
    assert scores == run.metrics["test"] | {"validation": run.metrics["validation"]}
    assert "| some/model | abc | mit |" in card.text and r"| \<b\>\|\*x\* |" in card.text and "<b>" not in card.text
    assert str(run.path.parent) not in card.content


def test_a_users_readme_is_never_replaced(run, settings, tmp_path):
    out = shutil.copytree(run.path, tmp_path / "run")
    farshore.train(**settings | {"test": "v"}, out=out, overwrite=True)
    text = (out / "README.md").read_text()
    assert "Test domains: v" in text
    (out / "README.md").write_text(edited := text.replace("## Data", "## Our data"))
    farshore.train(**settings, out=out, overwrite=True)
    assert (out / "README.md").read_text() == edited and "Test domains: t" in (out / "MODEL_CARD.md").read_text()


def test_a_run_loads_from_the_hub_and_a_mistyped_folder_is_not_looked_up(run, capsys, tmp_path, monkeypatch):
    """The hub is its cache alone here, with links to its files as the client makes them."""
    repository, commit = tmp_path / "hub" / "models--clinic--heart", "a" * 40
    shutil.copytree(
        run.path, repository / "snapshots" / commit, copy_function=lambda old, new: Path(new).symlink_to(old)
    )
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.chdir(tmp_path)
    for name in ("clinic/heart", f"clinic/heart@{commit}", "hf://clinic/heart"):
        assert farshore.load(name).metrics == run.metrics
    pd.DataFrame({"x": [2], "y": [0], "z": [0], "kind": ["p"]}).to_csv("new.csv", index=False)
    assert cli(capsys, "predict", "clinic/heart", "new.csv", "--out", "p.csv").code == 0
    assert pd.read_csv("p.csv")["label"].tolist() == [ODD]
    with pytest.raises(farshore.UsageError, match="no such folder, and the Hugging Face hub"):
        farshore.load("clinic/lung")
    (tmp_path / "clinic").mkdir()
    with pytest.raises(farshore.UsageError, match=r"no config\.yaml"):
        farshore.load("clinic/heart")


def test_a_run_and_an_audit_display_as_tables(run, settings):
    audit = run.audit(settings["data"])
    assert isinstance(audit, dict) and json.loads(json.dumps(audit)) == audit
    assert f"<td>{audit['sites']['t']['verdict']}</td>" in audit._repr_html_()
    assert f"<td>{run.metrics['test']['t']:.1%}</td>" in run._repr_html_()
    assert all("&lt;i&gt;" in each._repr_html_() and "<i>" not in each._repr_html_() for each in (run, audit))


def test_a_dry_run_counts_what_is_left_and_a_study_warns_of_a_useless_winner(capsys, toy, tmp_path):
    frame = pd.read_csv(toy("table")["data"])
    frame.loc[frame["domain"] == "t", "label"] = ["cow"] * 3 + ["ant"] * 3
    frame.to_csv(data := tmp_path / "data.csv", index=False)
    words = ["compare", data, "--task", "a:t", "--methods", "linear", "--set", "report=false", "--out", tmp_path / "s"]
    assert "has 2 runs" in cli(capsys, *words, "--seeds", 2, "--dry-run").out and not (tmp_path / "s").exists()
    study = farshore.compare(data, tasks=["a:t"], methods="linear", seeds=1, report=False, out=tmp_path / "s")
    assert "no method beats the commonest answer" in study._repr_html_()
    assert "no method beats" in (study.path / "table.md").read_text()
    study.metrics["summary"]["linear"]["mean"] = 0.51
    assert not study_notes(study.metrics)
    plan = cli(capsys, *words, "--seeds", 3, "--dry-run", "--json").json
    assert (plan["runs"], plan["pending"], plan["seeds"]) == (3, 2, [0, 1, 2]) and plan["estimated_seconds"] > 0
    assert len(list((study.path / "runs").iterdir())) == 1
