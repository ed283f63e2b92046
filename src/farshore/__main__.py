"""The command line as a process of its own."""

import atexit
import os
import sys

from farshore.cli import main


def run() -> None:
    """A `predict` that succeeded ends without unloading PyTorch, which takes longer than predicting one image."""
    try:
        main()
    except SystemExit as stop:
        if stop.code or sys.argv[1:2] != ["predict"]:
            raise
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)


if __name__ == "__main__":
    run()
