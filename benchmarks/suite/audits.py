"""Audits without labels, each by a rule that was fitted on the other tasks. It ends with the rule for all tasks.

That one belongs in `sites/rule.py`. After changing a signal, delete the files `*.audit_cases.json` in --out.
"""

from pathlib import Path

import audit_cases
import numpy as np
import pandas as pd
from scipy.optimize import nnls

from farshore.sites.rule import NOISE_REACH, RULE, Rule, Signs
from farshore.sites.scale import Scale
from farshore.targets import find_metric
from suite.averages import task_mean
from suite.records import Record, cached

SEVERE, SLIGHT = 0.15, 0.05
_MISS_COST = 3
"""A severe loss without a warning counts as so many warnings at sites that lost little."""
_BEYOND_EACH_END = 0.05
SIGNALS = ("adapted_disagreement", "contradiction", "doubt", "unfamiliarity", "unmended_error")


def as_frame(rows: list[dict]) -> pd.DataFrame:
    cases = pd.DataFrame(rows)
    cases["scale"] = [Scale(**each | {"metric": find_metric(each["metric"])}) for each in cases["scale"]]
    cases["signs"] = [Signs(**each) for each in cases["signs"]]
    return cases


def _shares(tasks: np.ndarray) -> np.ndarray:
    """Each task weighs the same."""
    names, codes, counts = np.unique(tasks, return_inverse=True, return_counts=True)
    return 1 / counts[codes] / len(names)


def _design(cases: pd.DataFrame, names: list[str]) -> np.ndarray:
    """What each signal would cost by itself."""
    pairs = zip(cases["signs"], cases["scale"], strict=True)
    return np.array([np.multiply(signs.values(names), scale.cost(1e-3) / 1e-3) for signs, scale in pairs])


def _least_deviations(x: np.ndarray, y: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Weights that are not negative, by reweighted least squares."""
    trust = np.ones(len(y))
    for _ in range(15):
        weights = nnls(x * np.sqrt(shares * trust)[:, None], y * np.sqrt(shares * trust))[0]
        trust = 1 / np.maximum(np.abs(x @ weights - y), 0.01)
    return weights


def _reach(misses: np.ndarray, guesses: np.ndarray, noises: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    """By the pinball loss of one end of the range."""
    a, b = (each.reshape(-1, 1) for each in np.meshgrid(np.arange(0, 0.3, 0.01), np.arange(0, 1.5, 0.05)))
    beyond = misses - np.hypot(a + b * guesses, noises)
    best = (np.maximum((1 - _BEYOND_EACH_END) * beyond, -_BEYOND_EACH_END * beyond) @ shares).argmin()
    return round(a[best].item(), 2), round(b[best].item(), 2)


def fit(cases: pd.DataFrame, names: list[str]) -> Rule:
    tasks, pairs = cases["task"].to_numpy(str), list(zip(cases["signs"], cases["scale"], strict=True))
    losses, shares = cases["loss"].to_numpy() - [signs.by_mix for signs, _ in pairs], _shares(tasks)
    weights = dict(zip(names, _least_deviations(_design(cases, names), losses, shares).round(2).tolist(), strict=True))
    sound = np.array([not signs.at_stake for signs, _ in pairs])
    guesses, at_stake = np.transpose(
        [[scale.cost(each) for each in (signs.growth(weights), signs.at_stake)] for signs, scale in pairs]
    )
    noises = NOISE_REACH * np.array([scale.noise_at(signs.samples) for signs, scale in pairs])
    severe, slight, levels = losses > SEVERE, losses < SLIGHT, np.arange(0, 0.15, 0.002)
    quiet = sound / (1 + np.exp((guesses - levels[:, None]) / 0.005))  # Smoothed, so that no one site sets the level.
    merits = quiet[:, slight] @ _shares(tasks[slight]) - _MISS_COST * quiet[:, severe] @ _shares(tasks[severe])
    misses = guesses - losses, losses - np.maximum(guesses, at_stake)
    is_share = np.array([scale.metric.is_share for _, scale in pairs])
    reaches = (
        tuple(_reach(each[rows], guesses[rows], noises[rows], _shares(tasks[rows])) for each in misses)
        for rows in (is_share, ~is_share)
    )
    return Rule(weights, round(float(levels[merits.argmax()]), 3), *reaches)


def audited(cases: pd.DataFrame, rules: dict[str, Rule]) -> pd.DataFrame:
    """In points."""
    rows = []
    for case in cases.itertuples():
        scale, loss = case.scale, rules[case.task].loss(case.signs, case.scale)
        least, expected, most = (scale.loss(scale.score(each)) for each in (loss.least, loss.expected, loss.most))
        fails = loss.least > scale.loss(scale.limit)
        rows.append(
            (abs(expected - case.loss), least <= case.loss <= most, most - least, not (loss.warns or fails), fails)
        )
    found = 100 * pd.DataFrame(rows, cases.index, ["error", "covered", "width", "no-warning", "fails"]).astype(float)
    return cases.join(found)


def left_out(cases: pd.DataFrame, names: list[str]) -> dict[str, Rule]:
    return {task: fit(cases[cases["task"] != task], names) for task in cases["task"].unique()}


def summary(rows: pd.DataFrame) -> dict:
    def told(verdict: str, among: pd.Series) -> str:
        part = rows[among]
        return f"{task_mean(part, verdict):.1f}% ({(part[verdict] > 0).sum()} of {len(part)})" if len(part) else ""

    return {
        "tasks": rows["task"].nunique(),
        "sites": len(rows),
        "lost >15, no-warning": told("no-warning", rows["loss"] > SEVERE),
        "lost <5, no-warning": told("no-warning", rows["loss"] < SLIGHT),
        "lost <10, fails": told("fails", rows["loss"] < 0.1),
        **{name: round(task_mean(rows, name), 1) for name in ("error", "covered", "width")},
    }


def show(title: str, parts: dict[str, pd.DataFrame]) -> None:
    table = pd.DataFrame.from_dict({name: summary(part) for name, part in parts.items() if len(part)}, orient="index")
    print(f"\n{title}\n{table.to_string()}")


def _task_errors(cases: pd.DataFrame, x: np.ndarray) -> float:
    """Of the best weighted sum of these estimates, with the task left out."""
    losses, tasks, errors = cases["loss"].to_numpy(), cases["task"].to_numpy(str), []
    for own in (tasks == task for task in np.unique(tasks)):
        weights = _least_deviations(x[~own], losses[~own], _shares(tasks[~own]))
        errors.append(np.abs(np.maximum(x[own] @ weights, 0) - losses[own]).mean())
    return 100 * float(np.mean(errors))


def compare_estimators(sites: pd.DataFrame) -> None:
    """Each as published, rescaled, and as one more signal of the rule. Then the rule with or without each signal."""
    names, estimates, lines = list(RULE.weights), pd.DataFrame(list(sites["published"]), sites.index), {}
    for name in estimates:
        part, x = sites[estimates[name].notna()], estimates[[name]].dropna().to_numpy()
        lines[name] = {
            "as published": 100 * task_mean(part.assign(error=np.abs(x[:, 0] - part["loss"])), "error"),
            "rescaled": _task_errors(part, x),
            "our signals": _task_errors(part, _design(part, names)),
            "ours with it": _task_errors(part, np.column_stack([_design(part, names), x])),
        }
    print(f"\nErrors at real sites of classes\n{pd.DataFrame(lines).T.round(1).to_string()}")
    for name in SIGNALS[:-1]:
        changed = [each for each in names if each != name] if name in names else [*names, name]
        print(f"{'without' if name in names else 'with'} {name}: {_task_errors(sites, _design(sites, changed)):.1f}")


def report(records: list[Record], data: Path) -> None:
    found = [row for record in records for row in cached(record, audit_cases.measure, data)]
    cases = as_frame(found)
    names = list(RULE.weights)
    rules = left_out(cases, names)
    rows = audited(cases, rules)
    real, classes = rows[rows["kind"] == "site"], rows[rows["target"] == "class"]
    show("Real sites, by task", dict(list(real.groupby("task", sort=False))))
    show("Real sites", {"all": real} | dict(list(real.groupby("target"))))
    show(
        "All cases",
        {"all": rows, "real and fresh": rows[rows["kind"].isin(["site", "fresh"])]} | dict(list(rows.groupby("kind"))),
    )
    rough = [
        Signs(
            {name: each.signals[name] for name in each.signals.keys() & {"doubt", "unfamiliarity", "unmended_error"}},
            each.samples,
        )
        for each in cases["signs"]
    ]
    rough = audited(cases.assign(signs=rough), rules)
    show(
        "By the signals of a run that keeps no summary",
        {kind: rough[rough["kind"] == kind] for kind in ("site", "fresh")},
    )
    plain = as_frame([row | row["plain accuracy"] for row in found if "plain accuracy" in row])
    show("In plain accuracy", dict(list(audited(plain, rules).groupby("kind"))))
    compare_estimators(classes[classes["kind"] == "site"])
    classes = classes[~classes["kind"].str.startswith("updated")]
    mixes = 100 * pd.DataFrame(list(classes["mix errors"])).groupby(classes["task"].to_numpy()).mean().mean()
    print(f"\nThe mix of classes is off by {mixes[0]:.1f} points, and that of the answers by {mixes[1]:.1f}")
    show(
        "The shipped rule, on the tasks that it was fitted on",
        {"real sites": audited(cases[cases["kind"] == "site"], dict.fromkeys(rules, RULE))},
    )
    print(f"\nFitted on all tasks: {fit(cases, names)}")
