"""The command line. Each command parses, calls the library and prints; none imports it until it runs."""

import atexit
import errno
import gc
import signal
import sys
from typing import Annotated

import typer

import farshore
from farshore.cli import check, compare, demo, evaluate, export, methods, predict, recipes, report, train
from farshore.errors import TrainingError, UsageError
from farshore.machine import keep_freed_memory

app = typer.Typer(
    help=farshore.__doc__,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    check.check,
    train.train,
    evaluate.evaluate,
    predict.predict,
    export.export,
    report.report,
    methods.methods,
):
    app.command()(command)
app.command(cls=compare.Command)(compare.compare)
app.command()(recipes.recipes)

_BAD_PATH = (errno.EACCES, errno.EROFS, errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENAMETOOLONG)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"farshore {farshore.__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None: ...


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    keep_freed_memory()
    atexit.register(gc.freeze)  # Collecting PyTorch's and transformers' objects would delay the exit by seconds.
    try:
        app(prog_name="farshore")
    except (UsageError, TrainingError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        print(f"Error: {error}. Check the path and the free space, then run the command again.", file=sys.stderr)
        sys.exit(2 if error.errno in _BAD_PATH else 1)
