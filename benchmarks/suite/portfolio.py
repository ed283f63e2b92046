"""The scores of `auto` and of its candidates, and its judge's regret against the best candidate in hindsight."""

import itertools
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch

from farshore import modalities
from farshore.learners import judge
from suite.averages import task_mean, with_task_left_out
from suite.records import Record

_CONSTANTS = {"_TEMPERATURE": (0.04, 0.1, 0.25), "_STANDARD_ERRORS": (0.0, 1.0), "_ZERO_SHOT": (0.0, 5.0, 10.0)}


def blended(record: Record, weights: list[float], domains: list[str]) -> float:
    """The mean score of the candidates under these weights, as an ensemble would blend them."""
    target, scores = record.target, []
    constant = target.answers(torch.tensor([target.constant]), {})
    for domain in map(record.domains.get, domains):
        shares = torch.tensor(weights) * (torch.stack(domain["readable"], 1) + 1e-6)
        shares *= sum(weights) / shares.sum(1, keepdim=True)
        answers = (torch.stack(domain["answers"], 2) * shares[:, None]).sum(2) + (1 - sum(weights)) * constant
        scores.append(judge.score(target, answers, domain["targets"]))
    return float(np.mean(scores))


def judged(record: Record) -> list[float]:
    listed = {each.name: each for each in modalities.find(record.modality).candidates}
    evidence = [judge.TestAnswers(**each) for each in record.evidence]
    return judge.weigh(record.target, evidence, [listed[name] for name in record.names]).weights


def compare(record: Record) -> dict:
    target, evidence = record.target, [judge.TestAnswers(**each) for each in record.evidence]
    alone = [blended(record, row.tolist(), record.sites) for row in np.eye(len(evidence))]
    home = [judge.score(target, each.answers[judge.VALIDATION], each.targets[judge.VALIDATION]) for each in evidence]
    at_home = [blended(record, row.tolist(), [record.labeled]) for row in np.eye(len(evidence))]
    return {
        "task": record.task,
        "classes": target.has_classes,
        "auto": record.score_at_sites,
        "by validation": alone[np.argmax(target.metric.sign * np.array(home))],
        "hindsight": alone[np.argmax(target.metric.sign * np.array(alone))],
        "fresh": blended(record, judged(record), [record.labeled]),
        "best fresh": target.metric.sign * max(target.metric.sign * each for each in at_home),
        "seconds": record.seconds,
    }


def report(records: list[Record], data: Path) -> None:
    records = [record for record in records if record.domains]
    rows = pd.DataFrame(map(compare, records))
    print(rows.drop(columns="classes").groupby("task", sort=False).mean().to_string(float_format="{:.4g}".format))

    def regrets(constants: tuple[float, ...]) -> pd.DataFrame:
        with mock.patch.multiple(judge, **dict(zip(_CONSTANTS, constants, strict=True))):
            scores = [blended(record, judged(record), record.sites) for record in records]
        return rows.assign(regret=100 * (rows["hindsight"] - scores))[rows["classes"]]

    if (of_classes := rows[rows["classes"]])["task"].nunique() > 1:
        choices = itertools.product(*_CONSTANTS.values())
        left_out, on_all = with_task_left_out(choices, regrets, lambda each: -task_mean(each, "regret"))
        best, own, plain = (100 * task_mean(of_classes, name) for name in ("hindsight", "auto", "by validation"))
        print(f"Regret over tasks of classes: judge {best - own:.1f}, validation {best - plain:.1f} points")
        print(f"With the judge's constants chosen without the scored task: {task_mean(left_out, 'regret'):.1f}")
        print(f"The best on all tasks: {dict(zip(_CONSTANTS, on_all, strict=True))}")
