"""The command line. Each command parses, calls the library and prints; none imports it until it runs."""

import atexit
import errno
import gc
import signal
import sys
from contextlib import redirect_stdout
from typing import Annotated, Any, TextIO, cast

import typer

import farshore
from farshore.cli import (
    audit,
    check,
    compare,
    demo,
    evaluate,
    export,
    methods,
    predict,
    recipes,
    report,
    serve,
    strip,
    suggest,
    train,
    update,
    wrap,
)
from farshore.console import printable
from farshore.errors import TrainingError, UsageError
from farshore.machine import keep_freed_memory, wait_passively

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
    wrap.wrap,
    evaluate.evaluate,
    predict.predict,
    audit.audit,
    suggest.suggest,
    update.update,
    serve.serve,
    export.export,
    report.report,
    strip.strip,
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


class _Printable:
    """A stream that spells out control characters, and characters that its encoding lacks."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        encoding = self._stream.encoding or "utf-8"
        self._stream.write(printable(text).encode(encoding, "backslashreplace").decode(encoding))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    keep_freed_memory()
    wait_passively()
    gc.set_threshold(200_000, 20, 100)  # Or collections would take a seventh of the time of the imports.
    atexit.register(gc.freeze)  # Collecting PyTorch's and transformers' objects would delay the exit by seconds.
    try:
        with redirect_stdout(cast(TextIO, _Printable(sys.stdout))):
            app(prog_name="farshore")
    except (UsageError, TrainingError) as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        message = f"Error: {error}. Check the path and the free space, then run the command again."
        print(printable(message), file=sys.stderr)
        sys.exit(2 if error.errno in _BAD_PATH else 1)
