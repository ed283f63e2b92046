"""What users may rely on: public names, flags and JSON keys stay, and stored runs and studies open."""

import inspect
import json
import shutil
from pathlib import Path

import pytest
import typer
from runs import cli

import farshore
from farshore import modalities
from farshore.cli import app
from farshore.learners.resolve import nameable
from farshore.methods.cards import describe_options
from farshore.settings import Settings

FORMATS = Path(__file__).with_name("formats")
PINNED = Path(__file__).with_name("public.txt")


def python_names():
    for module in (farshore, farshore.nn, farshore.methods, farshore.testing):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path
            members = {"": value} if inspect.isfunction(value) else {}
            if inspect.isclass(value):
                own = {**dict.fromkeys(getattr(value, "__annotations__", ())), **vars(value)}
                members = {f".{key}": each for key, each in own.items() if key[0] != "_" and key != "model_config"}
                if name not in ("Run", "Context", "Forward", "Options") and "__init__" in own:  # Users make the others.
                    members[""] = value.__init__
            for key, member in members.items():
                yield path + key
                if inspect.isfunction(member):
                    yield from (
                        f"{path}{key}({each})" for each in inspect.signature(member).parameters if each != "self"
                    )


def flags_and_settings():
    for name, command in typer.main.get_command(app).commands.items():
        yield from (f"farshore {name} {flag}" for each in command.params for flag in each.opts)
    yield from (f"--set {key}" for key in Settings.model_fields)
    methods = [each for each in nameable().values() if each.__module__.startswith("farshore.")]
    yield from (f"--method {each.name}" for each in methods)
    for owner in (*methods, *map(modalities.find, modalities.names())):
        yield from (f"--set {owner.name}.{key}" for key in describe_options(owner.Options))


def keys(value, path):
    """Keys that are users' names become `*`."""
    named = (
        path.rpartition(".")[2] in "test test_details domains tasks summary recall classes options estimates selected"
    )
    if isinstance(value, dict):
        for key, inner in value.items():
            yield (below := f"{path}.{'*' if named and '.' in path else key}")
            yield from keys(inner, below)
    elif isinstance(value, list):
        for inner in value:
            yield from keys(inner, f"{path}[]")


def json_keys(capsys, out):
    data, quick = FORMATS / "data.csv", ["--labeled", "a", "--epochs", 1, "--set", "report=false"]
    for words in (
        ["check", data],
        ["methods", "mad"],
        ["train", data, *quick, "--out", out / "run"],
        ["evaluate", out / "run", data, "--estimate"],
        [
            "compare",
            data,
            *quick,
            "--protocol",
            "single-source",
            "--methods",
            "erm,mad",
            "--seeds",
            2,
            "--out",
            out / "s",
        ],
    ):
        yield from keys(cli(capsys, *words, "--json").json, f"json {words[0]}")


def test_nothing_public_goes_and_nothing_comes_unnoticed(capsys, tmp_path):
    now = {*python_names(), *flags_and_settings(), *json_keys(capsys, tmp_path)}
    (tmp_path / "public.txt").write_text("".join(f"{line}\n" for line in sorted(now)))
    pinned = set(PINNED.read_text().splitlines())
    assert not (gone := sorted(pinned - now)), f"released names must keep working: {gone}"
    assert not now - pinned, f"to make these public for good, copy {tmp_path / 'public.txt'} to {PINNED}"


@pytest.mark.parametrize("stored", sorted(FORMATS.glob("*/run-*")), ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_run_opens_whole(capsys, tmp_path, stored):
    folder = shutil.copytree(stored, tmp_path / "run")
    run, expected = farshore.load(folder), json.loads((stored / "expected.json").read_text())
    assert run.metrics.items() >= json.loads((stored / "metrics.json").read_text()).items()
    result = run.predict(FORMATS / expected["input"])
    if "masks" in expected:
        assert (result.masks[0] == expected["masks"][0]).mean() > 0.99
    elif "values" in expected:
        found = zip(result.values, result.low, result.high, strict=True)
        assert list(map(list, found)) == [pytest.approx(row, abs=1e-3) for row in expected["values"]]
    else:
        assert result.probabilities.tolist() == [pytest.approx(row, abs=1e-3) for row in expected["probabilities"]]
    assert cli(capsys, "report", folder).code == 0 and "<img" in (folder / "report.html").read_text()


@pytest.mark.parametrize("stored", sorted(FORMATS.glob("*/study")), ids=lambda path: path.parent.name)
def test_a_stored_study_opens_and_continues(capsys, tmp_path, stored):
    folder, before = shutil.copytree(stored, tmp_path / "study"), json.loads((stored / "metrics.json").read_text())
    assert cli(capsys, "report", folder).code == 0 and "mad" in (folder / "report.html").read_text()
    for run in before["runs"]:
        assert farshore.load(folder / run["path"]).evaluate(FORMATS / "data.csv", "t")["test"] == run["test"]
    command = (stored.parent / "study-command.txt").read_text().split()
    assert (
        cli(capsys, "compare", FORMATS / "data.csv", *command, "--out", folder, "--json").json["runs"] == before["runs"]
    )
