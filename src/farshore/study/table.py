"""A study's table: for the terminal, and as CSV, Markdown and LaTeX. It is drawn from the metrics alone."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from farshore.files import as_cell
from farshore.report import words
from farshore.report.scoring import ORACLE, Scoring, describe_model, marks, study_notes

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
    "²": r"$^2$",
}


@dataclass(frozen=True)
class ResultsTable:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]

    def markdown(self) -> str:
        escape = words.markdown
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


def make_table(metrics: dict[str, Any]) -> ResultsTable:
    scoring, seeds, tasks = Scoring.of(metrics), len(metrics["seeds"]), metrics["tasks"]
    paired = any(row["difference"] for row in metrics["summary"].values())
    header = ["method", *tasks, "mean", "worst domain"]
    header += ["validation"] * bool(metrics["grid"]) + ["against erm (95%)"] * paired
    rows = []
    for name, row, published in _rows(metrics):
        worst, mark = row["worst"], " (oracle)" * (row.get("selection") == ORACLE and ORACLE not in name)
        rows.append([name + mark, *(_cell(cell, seeds, scoring) for cell in (*map(row["tasks"].get, tasks), row))])
        rows[-1].append("" if worst["score"] is None else f"{scoring.show(worst['score'], '')} {worst['domain']}")
        rows[-1] += [scoring.show(row["validation"], "")] * bool(metrics["grid"]) + [_gap(row, scoring)] * paired
        if published:
            rows.append([f"{name} (published)", *(_plain(published.get(each), scoring) for each in (*tasks, "mean"))])
    if constant := metrics.get("majority"):
        scores = (*map(constant["tasks"].get, tasks), constant["mean"])
        rows.append([f"({scoring.constant})", *(scoring.show(score, "") for score in scores)])
    measure = scoring.title + " in %" * scoring.metric.is_share
    measure += "" if scoring.metric.higher_is_better else f" ({scoring.direction})"
    about = [measure, *marks(metrics), metrics["protocol"], describe_model(metrics["backbone"], metrics["tune"])]
    spread = f"mean ± standard deviation over {seeds} seeds" if seeds > 1 else "one seed"
    rows = [row + [""] * (len(header) - len(row)) for row in rows]
    return ResultsTable(f"Test {', '.join(about)}; {spread}.", header, rows, list(_notes(metrics, paired)))


def as_csv(metrics: dict[str, Any]) -> str:
    """One number in a cell, so that a spreadsheet can compute with it."""
    scoring, columns = Scoring.of(metrics), [*metrics["tasks"], "mean"]
    number = partial(_plain, scoring=scoring)
    header = ["method", *(title for name in columns for title in (name, f"{name} std")), "worst domain", "worst"]
    header += ["validation", "difference", "difference low", "difference high", "verdict", "failed"]
    header += ["constant answer", "metric", "adapt", "selection"]
    lines, constant = [header], (metrics.get("majority") or {}).get("mean")
    plain = {run["variant"] for run in metrics.get("runs", ()) if not run.get("adapt")}
    for name, row, published in _rows(metrics):
        cells, gap = [*(row["tasks"][task] for task in metrics["tasks"]), row], row["difference"] or {}
        scores = [value for cell in cells for value in (cell["mean"], cell["std"] if cell["seeds"] > 1 else None)]
        rest = [row["worst"]["score"], row["validation"], gap.get("mean"), *(gap.get("interval") or (None, None))]
        line = [name, *map(number, scores), row["worst"]["domain"] or "", *map(number, rest)]
        line += [gap["verdict"] if gap.get("interval") else "", str(row["failed"]), number(constant), metrics["metric"]]
        adapted = not plain.issuperset(row.get("variants", {name: name}).values())
        lines.append([*line, (metrics.get("adapt") or "") * adapted, row.get("selection", "validation")])
        if published:
            quoted = [text for column in columns for text in (number(published.get(column)), "")]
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


def _plain(value: float | None, scoring: Scoring) -> str:
    """With more digits than a table shows, and with no unit, exponent or separator."""
    if value is None:
        return ""
    if scoring.metric.is_share:
        return f"{100 * value:.2f}"
    return np.format_float_positional(value, precision=7, fractional=False, trim="-")


def _cell(cell: dict[str, Any], seeds: int, scoring: Scoring) -> str:
    if not cell["seeds"]:
        return "failed"
    text = scoring.show(cell["mean"], "")
    text += f" ± {scoring.show(cell['std'], '', cell['mean'])}" if cell["seeds"] > 1 else ""
    return text if cell["seeds"] == seeds else f"{text} ({cell['seeds']}/{seeds})"


def _gap(row: dict[str, Any], scoring: Scoring) -> str:
    if (gap := row["difference"]) is None:
        return ""
    mean, *ends = (scoring.gap(value, row["mean"]) for value in (gap["mean"], *(gap["interval"] or ())))
    return f"{mean} ({' to '.join(ends)}) {gap['verdict']}" if ends else f"{mean}, no interval"


def _notes(metrics: dict[str, Any], paired: bool) -> Iterator[str]:
    yield {
        "single-source": "A column names the labeled domain, and averages its test domains.",
        "leave-one-out": "A column names the test domain.",
    }.get(metrics["protocol"], "In a column A>B, A is labeled and B is tested.")
    yield from study_notes(metrics)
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
