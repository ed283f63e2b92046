"""The commands, Python names and JSON keys that the docs show exist."""

import ast
import functools
import importlib
import inspect
import itertools
import re
import shlex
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

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text() for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))}
COMMANDS = typer.main.get_command(app).commands
JSON_KEYS = {
    "check": {"": "modality target_type classes domains"},
    "train": {
        "": "modality target_type metric higher_is_better effort seed method backbone tune labeled unlabeled "
        "validation test test_mean samples skipped seconds train_samples_per_second",
        "validation_details": "score interval majority samples scored accuracy balanced_accuracy recall",
        "test_details.t": "score interval majority samples scored accuracy balanced_accuracy recall",
    },
    "evaluate": {"": "test test_mean", "estimates.t": "estimated_accuracy shift answer_shift samples"},
    "audit": {
        "": "metric higher_is_better validation limit",
        "sites.t": "verdict estimate interval unfamiliar samples labeled reasons",
    },
    "compare": {
        "": "protocol modality backbone tune seeds tasks grid metric higher_is_better target_type adapt selection "
        "own_backbones majority runs selected search failures published",
        "summary.linear": "method grid mean std seeds tasks domains worst validation difference failed selection",
    },
}
"""By command, and by the path to an object in its output."""


def code_blocks(text, languages):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    return [code for language, code in blocks if language in languages]


def commands_in(text):
    """Each as its words after `farshore`, from code blocks and from code within sentences."""
    lines = "\n".join(code_blocks(text, ("", "sh", "console"))).replace("\\\n", " ").splitlines()
    lines += re.findall(r"`(farshore [^`]+)`", text)
    found = (re.match(r"\s*(?:\$ )?farshore (?=[a-z])(.*)", line.replace("\n", " ")) for line in lines)
    return [shlex.split(each[1], comments=True) for each in found if each]


@functools.cache
def setting_keys():
    owners = (*nameable().values(), *map(modalities.find, modalities.names()))
    return {
        *Settings.model_fields,
        *(f"{each.name}.{key}" for each in owners for key in describe_options(each.Options)),
    }


def faults_of_command(words):
    if words[0] not in COMMANDS:
        return [words[0]]
    flags = {"--help", *(flag for each in COMMANDS[words[0]].params for flag in (*each.opts, *each.secondary_opts))}
    faults = [flag for word in words for flag in re.findall(r"^\[?(--[a-z0-9-]+)", word) if flag not in flags]
    keys = [after.partition("=")[0] for word, after in itertools.pairwise(words) if word == "--set"]
    return faults + [key for key in keys if key.islower() and key not in setting_keys() and "--plugin" not in words]


def resolve(name):
    """The object of a dotted name. Raises AttributeError or ImportError if there is none."""
    found = farshore
    for part in name.split(".")[1:]:
        found = getattr(found, part, None) or importlib.import_module(f"{found.__name__}.{part}")
    return found


def faults_of_python(code):
    """Unknown names and keywords. A variable that is called `run` is taken for a run."""
    imported, faults = {"farshore": "farshore", "run": "farshore.Run"}, []
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("farshore"):
            for each in node.names:
                resolve(imported.setdefault(each.name, f"{node.module}.{each.name}"))
        if isinstance(node, ast.Call) and re.fullmatch(r"[\w.]+", name := ast.unparse(node.func)):
            first, dot, rest = name.partition(".")
            if first in imported and not (first == "run" and ("." in rest or "class " in code)):
                called = resolve(imported[first] + dot + rest)
                parameters = inspect.signature(called).parameters if node.keywords else {}
                takes_settings = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
                known = {None, *parameters, *(setting_keys() if takes_settings else ())}
                faults += [f"{name}({each.arg}=)" for each in node.keywords if each.arg not in known]
    return faults


def test_the_checks_notice_faults():
    assert faults_of_command(["train", "--labelled", "a", "--set", "mad.tails=1"]) == ["--labelled", "mad.tails"]
    assert faults_of_python("farshore.train(x, labelled=1)") == ["farshore.train(labelled=)"]
    with pytest.raises(ImportError):
        faults_of_python("from farshore.sklearn import Clusterer")


@pytest.mark.parametrize("page", sorted(PAGES))
def test_a_page_shows_only_commands_and_python_that_exist(page):
    text = PAGES[page]
    assert not [fault for words in commands_in(text) for fault in faults_of_command(words)]
    assert not [fault for code in code_blocks(text, ("python",)) for fault in faults_of_python(code)]
    for name in set(re.findall(r"`(farshore(?:\.\w+)+)", text)):
        resolve(name)


def test_the_help_shows_only_commands_that_exist():
    examples = [words for command in COMMANDS.values() for words in commands_in(f"```\n{command.help}\n```")]
    assert examples and not [fault for words in examples for fault in faults_of_command(words)]


def test_the_documented_json_keys_are_printed(capsys, tmp_path):
    data, run = ROOT / "tests" / "formats" / "data.csv", tmp_path / "run"
    quick = [data, "--labeled", "a", "--test", "t", "--set", "report=false"]
    study = ["--protocol", "single-source", "--methods", "linear", "--seeds", 1, "--out", tmp_path / "study"]
    arguments = {
        "check": [data],
        "train": [*quick, "--method", "linear", "--out", run],
        "evaluate": [run, data, "--estimate"],
        "audit": [run, data, "--out", tmp_path / "audit"],
        "compare": [*quick, *study],
    }
    documented = set(re.findall(r"\w+", "".join(PAGES.values())))
    for command, objects in JSON_KEYS.items():
        printed = cli(capsys, command, *arguments[command], "--json").json
        for path, keys in objects.items():
            found = functools.reduce(dict.get, filter(None, path.split(".")), printed)
            assert set(keys.split()) <= found.keys() & documented, f"{command} {path}"
