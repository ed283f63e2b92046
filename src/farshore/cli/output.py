"""Results, on stdout."""

import json
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

_CLASS_ROWS = 30


@contextmanager
def working(resumable: bool = False) -> Iterator[None]:
    """Keep what plugins and libraries print off stdout, and tell how to go on after Ctrl-C or SIGTERM."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except KeyboardInterrupt:
        words = [word for word in sys.argv[1:] if word not in ("--resume", "--overwrite")]
        hint = f" To go on:\n  farshore {shlex.join(words)} --resume" if resumable else ""
        print(f"\nStopped.{hint}", file=sys.stderr)
        sys.exit(130)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], words: int = 1) -> None:
    """The first `words` columns hold text, the others numbers. Nothing is cut off in a file or a pipe."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for number, title in enumerate(header):
        table.add_column(Text(title), justify="left" if number < words else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 400).print(table)


def point_to_report(folder: Path) -> None:
    if (page := folder / "report.html").is_file():
        print(f"Its report is {page}")


def percent(value: float | None) -> str:
    return "" if value is None else f"{100 * value:.1f}"


def print_scores(metrics: dict[str, Any]) -> None:
    """For the result of `train` or `evaluate`."""
    metric = {"miou": "mIoU"}.get(metrics["metric"], metrics["metric"].replace("-", " "))
    parts = list(metrics["test_details"].items())
    if "validation_details" in metrics:
        parts.insert(0, ("(validation)", metrics["validation_details"]))
    others = [key for key in ("accuracy", "balanced_accuracy") if key.replace("_", " ") != metric]
    rows = [
        (
            name,
            f"{part['samples']:,}" + (f" ({percent(part['scored'])}% scored)" if part["scored"] < 1 else ""),
            percent(part["score"]),
            "-".join(map(percent, part["interval"])),
            *(percent(part[key]) for key in (*others, "majority")),
        )
        for name, part in parts
    ]
    if not rows:
        return
    titles = [key.replace("_", " ") for key in others]
    print_table(("domain", "samples", f"{metric} %", "95% interval", *titles, "commonest answer"), rows)
    for key, title in (("recall", "recall %"), ("iou", "IoU %")):
        classes = list(dict.fromkeys(name for _, part in parts for name in part.get(key, ())))
        if classes:
            by_class = [(name, *(percent(part[key].get(name)) for _, part in parts)) for name in classes]
            print_table((title, *(name for name, _ in parts)), by_class[:_CLASS_ROWS])
        if len(classes) > _CLASS_ROWS:
            print(f"--json has the other {len(classes) - _CLASS_ROWS} classes.")
    if metrics["test_mean"] is None:
        print("Transfer was not measured: there is no test domain. Validation shows the labeled domains only.")
    else:
        print(f"Mean {metric} on the test domains: {percent(metrics['test_mean'])}%")
