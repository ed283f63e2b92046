"""The commands of docs/start.md run, and print the words that the page shows."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

from runs import cli

ROOT = Path(__file__).parents[1]


def words(text):
    """Without the figures, and the worst domains and ties that follow from them: they vary with the processor."""
    return " ".join(re.findall(r"\b(?!north|south|tie)[A-Za-z][\w.']*", text))


def test_the_walkthroughs_run_as_shown(tmp_path, capsys, monkeypatch):
    for name in "pumps.py", "forest.py":
        shutil.copy(ROOT / "examples" / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    blocks = "".join(re.findall(r"```console\n(.*?)```", (ROOT / "docs" / "start.md").read_text(), re.DOTALL))
    steps = [step.splitlines() for step in re.split(r"^\$ ", blocks, flags=re.MULTILINE)[1:]]
    assert len(steps) == 12
    for command, *shown in steps:
        program, *arguments = shlex.split(command)
        if program == "python":
            runpy.run_path(arguments[0])["main"](arguments[1:])
            continue
        result = cli(capsys, *arguments)
        assert result.code == 0, result.err
        for line in shown:
            assert words(line) in words(result.out), command
