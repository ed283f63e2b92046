"""Running the command line, and comparing runs."""

import json
import signal
import sys
from dataclasses import dataclass
from unittest import mock

import torch

from farshore.cli import main
from farshore.storage.folder import RunFolder

COMMAND = [sys.executable, "-m", "farshore"]


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def cli(capsys, *words):
    """In this process, to spare the imports."""
    capsys.readouterr()
    code, handler = 0, signal.getsignal(signal.SIGTERM)
    try:
        with mock.patch.object(sys, "argv", ["farshore", *map(str, words)]):
            main()
    except SystemExit as stop:
        code = stop.code
    finally:
        signal.signal(signal.SIGTERM, handler)
    return Result(code, *capsys.readouterr())


def same_weights(first, second):
    first, second = RunFolder(first).read_weights(), RunFolder(second).read_weights()
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)
