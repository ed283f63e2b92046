"""A recipe's published scores, under the names of a study's own rows and columns."""

from typing import Any

from farshore.console import log
from farshore.methods.combine import parts
from farshore.study.plan import Plan
from farshore.study.recipe import Recipe
from farshore.targets import find_metric


def match_published(recipe: Recipe, plan: Plan) -> dict[str, Any] | None:
    """Only cells that the study measures too: a mean over other tasks, or over other targets, is left out."""
    published = recipe.published
    narrowed = {"single-source": plan.settings.test, "leave-one-out": plan.settings.labeled}.get(plan.protocol)
    if published is None or recipe.design.protocol not in (None, plan.protocol) or narrowed:
        return None
    if not (metric := find_metric(plan.chosen("metric"))).is_share:
        log.warning("The recipe's published scores are percentages, and %s is none. They are left out.", metric.title)
        return None
    tasks = {task.name for task in plan.tasks}
    columns = {
        column: ">".join(plan.aliases.find(name) or name for name in column.split(">"))
        for column in published.columns
        if column != "mean"
    }
    if set(columns.values()) == tasks or not (columns or plan.settings.labeled or plan.settings.test):
        columns["mean"] = "mean"
        tasks.add("mean")
    rows = {_row(name): published.cells(name) for name in published.scores}
    scores = {}
    for variant in plan.variants:
        cells = rows.get(_row(variant.name), {})
        if kept := {columns[column]: score for column, score in cells.items() if columns.get(column) in tasks}:
            scores[variant.name] = kept
    return {"source": published.source, "scores": scores} if scores else None


def _row(name: str) -> frozenset[str]:
    """`mad+dsu` is `dsu+mad`."""
    method, _, settings = name.partition(" ")
    return frozenset([*parts(method), *settings.split()])
