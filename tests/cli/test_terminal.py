import io
import subprocess
import sys

import pytest
from runs import cli

from farshore.cli import main


def table(folder, first):
    rows = [f"{domain},{label},{n}" for domain in "ab" for n, label in enumerate([first, "dog"] * 10)]
    (folder / "data.csv").write_text("\n".join(["domain,label,x", *rows]), encoding="utf-8")
    return folder / "data.csv"


def test_a_name_that_stdout_cannot_encode_is_spelled_out(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    monkeypatch.setattr(sys, "argv", ["farshore", "check", str(table(tmp_path, "猫é"))])
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with pytest.raises(SystemExit) as stop:
        main()
    assert not stop.value.code and b"\\u732b\xe9" in stream.buffer.getvalue()


def test_escape_characters_do_not_reach_the_terminal(tmp_path, capsys):
    shown = cli(capsys, "check", table(tmp_path, "cat\x1b[2J"))
    refused = cli(capsys, "check", tmp_path / "gone\x1b[2J")
    for text in shown.out + shown.err, refused.err:
        assert "\x1b" not in text and "\\x1b[2J" in text


def test_a_level_that_is_set_before_the_first_call_hides_notes():
    program = (
        "import logging, farshore; logging.getLogger('farshore').setLevel('WARNING');"
        "from farshore.console import log; log.info('note'); log.warning('a\\x1bb')"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).stderr.strip() == b"Warning: a\\x1bb"
