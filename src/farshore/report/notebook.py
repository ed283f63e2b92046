"""How a run, a study and an audit look in a notebook: plain HTML, which takes the notebook's own style."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from farshore.report.scoring import Scoring, marks
from farshore.report.summary import describe_run, scores_by_site


def html(title: str, header: Sequence[object], rows: Iterable[Sequence[object]], notes: Iterable[str] = ()) -> str:
    def cells(tag: str, values: Iterable[object]) -> str:
        return "".join(f"<{tag}>{escape(str(value))}</{tag}>" for value in values)

    body = "".join(f"<tr>{cells('th', row[:1])}{cells('td', row[1:])}</tr>" for row in rows)
    table = f"<table><thead><tr>{cells('th', header)}</tr></thead><tbody>{body}</tbody></table>"
    return f"<div><p>{cells('b', [title])}</p>{table}{cells('p', notes)}</div>"


def run_html(metrics: dict[str, Any]) -> str:
    untested = ["Transfer was not measured: there was no test domain."] * (not metrics["test"])
    return html(describe_run(metrics), *scores_by_site(metrics), [*marks(metrics).values(), *untested])


class Audit(dict[str, Any]):
    """What `Run.audit` returns: the JSON of `farshore audit`, which a notebook shows as a table."""

    def _repr_html_(self) -> str:
        scoring, sites = Scoring.of(self), self["sites"]
        header = ("site", "verdict", f"estimated {scoring.title}", "range", "samples", "labeled")
        rows = [
            (
                name,
                site["verdict"],
                scoring.show(site["estimate"]),
                scoring.span(site["interval"]),
                site["samples"],
                site["labeled"],
            )
            for name, site in sites.items()
        ]
        validation, limit = scoring.show(self["validation"]), scoring.show(self["limit"])
        title = f"Validation {scoring.title} is {validation}, and the limit is {limit}"
        return html(title, header, rows, (f"{name}: {' '.join(site['reasons'])}" for name, site in sites.items()))
