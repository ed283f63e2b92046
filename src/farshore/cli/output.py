"""Results, on stdout."""

import json
import shlex
import statistics
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from farshore.report.scoring import Scoring

_CLASS_ROWS = 30
_BY_LABEL = {"recall": "recall %", "iou": "IoU %", "tag_auroc": "AUROC by tag %"}
"""The keys of a domain's details that hold a share for each class or tag."""


@contextmanager
def working(resumable: bool = False, flag: str = " --resume") -> Iterator[None]:
    """Keep what plugins and libraries print off stdout, and tell how to go on after Ctrl-C or SIGTERM."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except KeyboardInterrupt:
        words = [word for word in sys.argv[1:] if word not in ("--resume", "--overwrite")]
        hint = f" To go on:\n  farshore {shlex.join(words)}{flag}" if resumable else ""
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
    from farshore.report.scoring import Scoring

    scoring, parts = Scoring.of(metrics), dict(metrics["test_details"])
    if "validation_details" in metrics:
        parts = {"(validation)": metrics["validation_details"]} | parts
    if not parts:
        return
    _print_domains(parts, scoring)
    for key, title in _BY_LABEL.items():
        names = list(dict.fromkeys(name for part in parts.values() for name in part.get(key, ())))
        if names:
            rows = [(name, *(percent(part[key].get(name)) for part in parts.values())) for name in names[:_CLASS_ROWS]]
            print_table((title, *parts), rows)
        if len(names) > _CLASS_ROWS:
            print(f"--json has the other {len(names) - _CLASS_ROWS:,}.")
    if metrics["test_mean"] is None:
        print("Transfer was not measured: there is no test domain. Validation shows the labeled domains only.")
        return
    constant = statistics.fmean(part["majority"] for part in metrics["test_details"].values())
    direction = "" if scoring.metric.higher_is_better else f"; {scoring.direction}"
    print(
        f"Mean {scoring.title} on the test domains: {scoring.show(metrics['test_mean'])} "
        f"({scoring.constant}: {scoring.show(constant)}{direction})"
    )


def _print_domains(parts: dict[str, dict[str, Any]], scoring: "Scoring") -> None:
    first = next(iter(parts.values()))
    others = [metric for metric in scoring.others if metric.key in first]
    header = ["domain", "samples", scoring.title + " %" * scoring.metric.is_share, "95% interval", scoring.constant]
    header += [metric.title for metric in others] + ["in 90% interval"] * ("coverage" in first)
    rows = [
        (
            name,
            f"{part['samples']:,}" + (f" ({percent(part['scored'])}% scored)" if part["scored"] < 1 else ""),
            scoring.show(part["score"], ""),
            scoring.span(part["interval"], ""),
            scoring.show(part["majority"], ""),
            *(metric.show(part[metric.key], "") for metric in others),
            *([f"{percent(part['coverage'])}%"] if "coverage" in first else []),
        )
        for name, part in parts.items()
    ]
    print_table(header, rows)


def print_candidates(metrics: dict[str, Any]) -> None:
    """The models that `auto` tried, if it tried several."""
    from farshore.report.scoring import candidate_table

    header, rows = candidate_table(metrics)
    if len(rows) < 2:
        return
    print_table(header[:-1], [row[:-1] for row in rows])
    for name, *_, reason in rows:
        if reason:
            print(f"{name}: {reason}")
