"""Statistics over a study's runs. The seed is the unit: its tasks are averaged first, and only if none failed."""

import math
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from farshore.report.scoring import ORACLE, PERCENT, Scoring
from farshore.study.tasks import Task
from farshore.study.variants import Variant

BASELINE = "erm"
Runs = dict[tuple[str, int], dict[str, Any]]
"""One row's finished runs, by task and seed."""


def summarize(
    runs: Sequence[dict[str, Any]],
    variants: Sequence[Variant],
    tasks: Sequence[Task],
    seeds: Sequence[int],
    scoring: Scoring = PERCENT,
) -> dict[str, Any]:
    """The keys `summary`, `selected` and `search` of a study's metrics."""
    rows: dict[str, Runs] = {variant.name: {} for variant in variants}
    for run in runs:
        rows[run["variant"]][run["task"], run["seed"]] = run
    summary = {each.name: {"method": each.method, "grid": each.grid} for each in variants}
    selected, searched, choices = {}, {}, {}
    for method in dict.fromkeys(each.method for each in variants):
        rivals = {each.name: rows[each.name] for each in variants if each.method == method}
        if best := _best(rivals, tasks, seeds, scoring):
            selected[method] = best
        choices[method] = {task.name: _best(rivals, [task], seeds, scoring) for task in tasks}
        searched[method] = {
            cell: run for name, row in rivals.items() for cell, run in row.items() if choices[method][cell[0]] == name
        }
    for variant in variants:
        alike = [each for each in variants if each.method == BASELINE and _within(each.grid, variant.grid)]
        against = max(alike, key=lambda each: len(each.grid)).name if alike else selected.get(BASELINE)
        baseline = rows[against] if against and variant.method != BASELINE else {}
        summary[variant.name] |= _describe(rows[variant.name], baseline, tasks, seeds, scoring)
    search = {
        method: {"variants": choices[method]}
        | _describe(row, searched.get(BASELINE, {}) if method != BASELINE else {}, tasks, seeds, scoring)
        for method, row in searched.items()
        if sum(each.method == method for each in variants) > 1
    }
    return {"summary": summary, "selected": selected, "search": search}


def _within(part: dict[str, Any], whole: dict[str, Any]) -> bool:
    return all(key in whole and whole[key] == value for key, value in part.items())


def _by_seed(
    row: Runs, tasks: Sequence[Task], seeds: Sequence[int], score: Callable[[dict[str, Any]], float]
) -> dict[int, float]:
    whole = [seed for seed in seeds if all((task.name, seed) in row for task in tasks)]
    return {seed: statistics.fmean(score(row[task.name, seed]) for task in tasks) for seed in whole}


def _test(run: dict[str, Any]) -> float:
    return run["test_mean"]


def _on_domain(domain: str, run: dict[str, Any]) -> float:
    return run["test"][domain]


def _validation(run: dict[str, Any]) -> float:
    return run["validation"]


def _best(rivals: dict[str, Runs], tasks: Sequence[Task], seeds: Sequence[int], scoring: Scoring) -> str | None:
    """By validation alone, among those with the most whole seeds. The first wins a tie."""
    scores = {name: list(_by_seed(row, tasks, seeds, _validation).values()) for name, row in rivals.items()}
    sign = scoring.metric.sign
    ranks = {name: (len(values), sign * statistics.fmean(values)) for name, values in scores.items() if values}
    return max(ranks, key=ranks.__getitem__, default=None)


def _describe(
    row: Runs, baseline: Runs, tasks: Sequence[Task], seeds: Sequence[int], scoring: Scoring
) -> dict[str, Any]:
    means = _by_seed(row, tasks, seeds, _test)
    domains: dict[str, dict[str, Any]] = {}
    for domain in dict.fromkeys(name for task in tasks for name in task.test):
        testing = [task for task in tasks if domain in task.test]
        scores = _by_seed(row, testing, seeds, partial(_on_domain, domain))
        interval = t_interval(list(scores.values()))
        domains[domain] = _mean_and_deviation(scores) | {"interval": interval and scoring.clip(interval)}
    known = all(each["mean"] is not None for each in domains.values())
    worst = scoring.worst_first({name: each["mean"] for name, each in domains.items()})[0] if known else None
    return _mean_and_deviation(means) | {
        "tasks": {task.name: _mean_and_deviation(_by_seed(row, [task], seeds, _test)) for task in tasks},
        "domains": domains,
        "worst": {"domain": worst, "score": None if worst is None else domains[worst]["mean"]},
        "validation": _mean_and_deviation(_by_seed(row, tasks, seeds, _validation))["mean"],
        "difference": _difference(means, _by_seed(baseline, tasks, seeds, _test), scoring.metric.sign),
        "failed": len(tasks) * len(seeds) - len(row),
        "selection": ORACLE if any(run.get("selection") == ORACLE for run in row.values()) else "validation",
    }


def _mean_and_deviation(scores: dict[int, float]) -> dict[str, Any]:
    values = list(scores.values())
    if not values:
        return {"mean": None, "std": None, "seeds": 0}
    std = statistics.stdev(values) if len(values) > 1 else 0.0
    return {"mean": statistics.fmean(values), "std": std, "seeds": len(values)}


def _difference(own: dict[int, float], baseline: dict[int, float], sign: int) -> dict[str, Any] | None:
    """The mean is the row's score less the baseline's, so that for an error a negative one is better."""
    if not (gaps := [own[seed] - baseline[seed] for seed in own if seed in baseline]):
        return None
    interval = t_interval(gaps)
    low, high = sorted(round(sign * end, 12) for end in interval or (0, 0))  # Rounding error is no difference.
    verdict = "better" if low > 0 else "worse" if high < 0 else "tie"
    return {"mean": statistics.fmean(gaps), "interval": interval, "verdict": verdict, "seeds": len(gaps)}


def t_interval(values: Sequence[float]) -> list[float] | None:
    """Student's 95% interval for the mean; one value gives none."""
    if len(values) < 2:
        return None
    from scipy.special import stdtrit

    half = float(stdtrit(len(values) - 1, 0.975)) * statistics.stdev(values) / math.sqrt(len(values))
    return [statistics.fmean(values) - half, statistics.fmean(values) + half]
