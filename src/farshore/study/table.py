"""A study's table in percent: for the terminal, and as CSV, Markdown and LaTeX. It is drawn from the metrics alone."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from farshore.files import as_cell

_NOTED_FAILURES = 10
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "±": r"$\pm$",
}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]

    def markdown(self) -> str:
        def escape(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(text.split()))

        lines = [f"| {' | '.join(map(escape, row))} |" for row in (self.header, *self.rows)]
        lines.insert(1, "|:--|" + "--:|" * (len(self.header) - 1))
        return "\n\n".join([escape(self.title), "\n".join(lines), *map(escape, self.notes)]) + "\n"

    def latex(self) -> str:
        def escape(text: str) -> str:
            return "".join(_LATEX.get(sign, sign) for sign in " ".join(text.split()))

        head, *rows = (" & ".join(map(escape, row)) + r" \\" for row in (self.header, *self.rows))
        caption = rf"\caption{{{escape(' '.join([self.title, *self.notes]))}}}"
        top = [r"\begin{table}", r"\centering", caption, rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}"]
        body = [r"\toprule", head, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}"]
        return "\n".join([r"% Needs \usepackage{booktabs}.", *top, *body]) + "\n"


def make_table(metrics: dict[str, Any]) -> Table:
    seeds, tasks = len(metrics["seeds"]), metrics["tasks"]
    paired = any(row["difference"] for row in metrics["summary"].values())
    rows = []
    for name, row, published in _rows(metrics):
        worst = row["worst"]
        rows.append([name, *(_cell(row["tasks"][task], seeds) for task in tasks), _cell(row, seeds)])
        rows[-1].append("" if worst["score"] is None else f"{_percent(worst['score'])} {worst['domain']}")
        rows[-1] += [_percent(row["validation"])] * bool(metrics["grid"]) + [_gap(row["difference"])] * paired
        if published:
            scores = [_percent(published.get(column), 2) for column in (*tasks, "mean")]
            rows.append([f"{name} (published)", *scores, *[""] * (len(rows[-1]) - len(scores) - 1)])
    header = ["method", *tasks, "mean", "worst domain"]
    header += ["validation"] * bool(metrics["grid"]) + ["against erm (95%)"] * paired
    metric = {"miou": "mIoU"}.get(metrics["metric"], metrics["metric"].replace("-", " "))
    spread = f"mean ± standard deviation over {seeds} seeds" if seeds > 1 else "one seed"
    title = f"Test {metric} in %, {metrics['protocol']}, {metrics['backbone']}, tune {metrics['tune']}; {spread}."
    return Table(title, header, rows, list(_notes(metrics, paired)))


def as_csv(metrics: dict[str, Any]) -> str:
    """One number in a cell, so that a spreadsheet can compute with it."""
    columns = [*metrics["tasks"], "mean"]
    header = ["method", *(title for name in columns for title in (name, f"{name} std")), "worst domain", "worst"]
    header += ["validation", "difference", "difference low", "difference high", "verdict", "failed"]
    lines = [header]
    for name, row, published in _rows(metrics):
        cells, gap = [*(row["tasks"][task] for task in metrics["tasks"]), row], row["difference"] or {}
        scores = [value for cell in cells for value in (cell["mean"], cell["std"] if cell["seeds"] > 1 else None)]
        rest = [row["worst"]["score"], row["validation"], gap.get("mean"), *(gap.get("interval") or (None, None))]
        lines.append([name, *(_percent(value, 2) for value in scores), row["worst"]["domain"] or ""])
        lines[-1] += [*(_percent(value, 2) for value in rest), gap["verdict"] if gap.get("interval") else ""]
        lines[-1].append(str(row["failed"]))
        if published:
            quoted = [text for column in columns for text in (_percent(published.get(column), 2), "")]
            lines.append([f"{name} (published)", *quoted, *[""] * (len(header) - len(quoted) - 1)])
    text = io.StringIO()
    csv.writer(text).writerows([map(as_cell, line) for line in lines])
    return text.getvalue()


def _rows(metrics: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], dict[str, float] | None]]:
    published = metrics["published"]["scores"] if metrics["published"] else {}
    for name, row in metrics["summary"].items():
        yield name, row, published.get(name)
    for method, row in metrics["search"].items() if metrics["grid"] else ():
        yield f"{method} (selected)", row, None


def _percent(value: float | None, digits: int = 1) -> str:
    return "" if value is None else f"{100 * value:.{digits}f}"


def _cell(cell: dict[str, Any], seeds: int) -> str:
    if not cell["seeds"]:
        return "failed"
    text = _percent(cell["mean"]) + (f" ± {_percent(cell['std'])}" if cell["seeds"] > 1 else "")
    return text if cell["seeds"] == seeds else f"{text} ({cell['seeds']}/{seeds})"


def _gap(gap: dict[str, Any] | None) -> str:
    if gap is None:
        return ""
    if gap["interval"] is None:
        return f"{100 * gap['mean']:+.1f}, no interval"
    low, high = gap["interval"]
    return f"{100 * gap['mean']:+.1f} ({100 * low:+.1f} to {100 * high:+.1f}) {gap['verdict']}"


def _notes(metrics: dict[str, Any], paired: bool) -> Iterator[str]:
    yield {
        "single-source": "A column names the labeled domain, and averages its test domains.",
        "leave-one-out": "A column names the test domain.",
    }.get(metrics["protocol"], "In a column A>B, A is labeled and B is tested.")
    if paired and len(metrics["seeds"]) == 1:
        yield "With one seed there is no interval, so no difference can be told from noise."
    elif paired:
        yield "Differences are paired by seed; one whose interval holds zero is a tie."
    if metrics["grid"] and metrics["search"]:
        yield "A row marked (selected) takes, for each task, the setting with that task's best validation score."
        if best := [metrics["selected"][method] for method in metrics["search"] if method in metrics["selected"]]:
            yield f"Best on validation over all tasks: {'; '.join(best)}."
    if metrics["published"]:
        yield f"Rows marked (published) are quoted, not measured: {metrics['published']['source']}."
    if failures := metrics["failures"]:
        yield f"Failed runs: {len(failures)}. A mean counts only seeds with no failure in it; (1/3) is one of three."
        for each in failures[:_NOTED_FAILURES]:
            yield f"Failed: {each['variant']}, {each['task']}, seed {each['seed']}: {each['error'][:300]}"
