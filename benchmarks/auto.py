"""Scores `auto` single-source on each data set, and its judge's regret against the best candidate in hindsight.

Every candidate's answers are stored in --out, so that a stopped benchmark goes on where it was, and
`--judge-only` tries a changed judge in seconds.
"""

import argparse
import dataclasses
import itertools
from pathlib import Path
from unittest import mock

import numpy as np
import torch

import farshore
from farshore import modalities, targets
from farshore.data.keys import with_keys
from farshore.data.read import read_index
from farshore.data.roles import test_samples
from farshore.learners import judge
from farshore.learners.trial import Tests
from farshore.modalities.portfolio import Candidate
from farshore.settings import Settings

BALANCED = {"metric": "balanced-accuracy"}
DATA_SETS = {
    "cells": ("cells", BALANCED),
    "digits": ("digits", BALANCED),
    "pacs": ("pacs", {}),
    "topics": ("topics.csv", BALANCED),
    "amazon": ("amazon-reviews.csv", {}),
    "gas": ("gas.parquet", BALANCED),
    "heart": ("heart.csv", BALANCED),
    "lidar": ("lidar", {}),
    "shapes": ("shapes", {}),
    "sparse": ("amazon-features", {}),
    "activity": ("activity.parquet", BALANCED | {"recording_column": "recording", "window": 128}),
    "emg": ("emg", BALANCED | {"modality": "series", "group_regex": r"(.*/take\d+)_"}),
    "spoken-digits": ("spoken-digits", BALANCED),
    "bike": ("bike.csv", {"label_column": "rentals", "metric": "mae"}),
    "wine": ("wine.csv", {"label_column": "quality", "metric": "mae"}),
    "tablets": ("tablets.parquet", {"label_column": "content", "metric": "mae"}),
    "birds": ("birds.csv", {"target_type": "multilabel"}),
}


def measure(data: Path, options: dict, labeled: str, out: Path, seed: int) -> dict:
    """One real run. Afterwards every candidate that it tried answers for the test domains."""
    trials, run_trial = [], Tests.run

    def remember(tests, *arguments):
        trials.append(run_trial(tests, *arguments))
        return trials[-1]

    with mock.patch.object(Tests, "run", remember):
        run = farshore.train(data, labeled=labeled, out=out, overwrite=True, report=False, seed=seed, **options)
    target, index = trials[0].job.target, read_index(data, trials[0].job.settings)
    tests = {}
    for domain in run.metrics["test"]:
        samples = with_keys(test_samples(index, domain))
        samples = samples.take(target.scorable(samples.meta["label"]))
        tests[domain] = {
            "targets": target.encode(samples.meta["label"]),
            "answers": [each.model.answers(each.model.read(samples).matrix) for each in trials],
            "readable": [torch.from_numpy(each.model.modality.readable(samples)) for each in trials],
        }
    return {
        "target": [target.name, target.metric.name, target.state()],
        "names": [each.candidate.name for each in trials],
        "modality": run.metrics["modality"],
        "evidence": [dataclasses.asdict(each.evidence) for each in trials],
        "tests": tests,
        "auto": run.metrics["test_mean"],
        "seconds": run.metrics["seconds"],
    }


def target_of(result: dict) -> targets.Target:
    name, metric, state = result["target"]
    return targets.find(name)(metric).restore(state)


def candidates_of(result: dict) -> list[Candidate]:
    listed = {each.name: each for each in modalities.find(result["modality"]).candidates}
    return [listed[name] for name in result["names"]]


def blended(result: dict, weights: list[float]) -> float:
    """The mean test score of the candidates under these weights, as an ensemble would blend them."""
    target, scores = target_of(result), []
    constant = target.answers(torch.tensor([target.constant]), {})
    for test in result["tests"].values():
        shares = torch.tensor(weights) * (torch.stack(test["readable"], 1) + 1e-6)
        shares *= sum(weights) / shares.sum(1, keepdim=True)
        answers = (torch.stack(test["answers"], 2) * shares[:, None]).sum(2) + (1 - sum(weights)) * constant
        scores.append(judge.score(target, answers, test["targets"]))
    return float(np.mean(scores))


def judged(result: dict) -> float:
    evidence = [judge.Evidence(**each) for each in result["evidence"]]
    return blended(result, judge.weigh(target_of(result), evidence, candidates_of(result)).weights)


def compare(result: dict) -> dict:
    target, evidence = target_of(result), [judge.Evidence(**each) for each in result["evidence"]]
    sign = target.metric.sign
    alone = [blended(result, row.tolist()) for row in np.eye(len(evidence))]
    home = [judge.score(target, each.answers[judge.VALIDATION], each.targets[judge.VALIDATION]) for each in evidence]
    return {
        "stored": result["auto"],
        "judge": judged(result),
        "by validation": alone[np.argmax(sign * np.array(home))],
        "best in hindsight": alone[np.argmax(sign * np.array(alone))],
        "seconds": result["seconds"],
        **dict(zip(result["names"], alone, strict=True)),
    }


def left_out_regret(stored: list[list[dict]], best: list[float]) -> float:
    """The mean regret when each data set is judged with the constants that are best on all the others."""
    regrets = {}
    for temperature, errors in itertools.product((0.01, 0.02, 0.04, 0.08), (0.0, 0.5, 1.0)):
        with mock.patch.multiple(judge, _TEMPERATURE=temperature, _STANDARD_ERRORS=errors):
            regrets[temperature, errors] = best - np.array([np.mean(list(map(judged, each))) for each in stored])
    table = np.array(list(regrets.values()))
    chosen = (table.sum(1, keepdims=True) - table).argmin(0)
    return float(table[chosen, np.arange(len(best))].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--out", type=Path, default=Path("runs/auto"))
    parser.add_argument("--only", nargs="+", choices=DATA_SETS, default=list(DATA_SETS))
    parser.add_argument("--labeled", nargs="+", help="these labeled domains; by default each in turn")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--adapt", action="store_true", help="also score --adapt auto")
    parser.add_argument("--judge-only", action="store_true", help="train nothing, and judge the stored answers anew")
    given, of_classes = parser.parse_args(), []
    for name in given.only:
        path, options = given.data / DATA_SETS[name][0], DATA_SETS[name][1]
        for domain in () if given.judge_only else given.labeled or read_index(path, Settings(**options)).domains:
            if not (file := given.out / name / f"{domain}.pt").exists():
                torch.save(measure(path, options, domain, file.with_suffix(""), given.seed), file)
        files = sorted((given.out / name).glob("*.pt"))
        results = [torch.load(each, weights_only=False) for each in files]
        if not results:
            continue
        rows, target = list(map(compare, results)), target_of(results[0])
        for row, file in zip(rows, files, strict=True) if given.adapt else ():
            row["adapted"] = farshore.load(file.with_suffix("")).evaluate(path, adapt="auto")["test_mean"]
        means = {key: np.mean([row.get(key, np.nan) for row in rows]) for key in {k: 0 for row in rows for k in row}}
        shown = (
            f"{key} {value:.0f}" if key == "seconds" else f"{key} {target.metric.show(value, '')}"
            for key, value in means.items()
        )
        print(f"{name}, {len(rows)} labeled domains: {', '.join(shown)}", flush=True)
        if target.has_classes:
            of_classes.append((results, means["best in hindsight"], means["judge"], means["by validation"]))
    if len(of_classes) > 1:
        stored, best, *chosen = zip(*of_classes, strict=True)
        own, plain = (100 * np.mean(np.subtract(best, each)) for each in chosen)
        print(f"Mean regret over {len(best)} data sets of classes: judge {own:.1f}, validation {plain:.1f} points")
        print(f"With the judge's constants chosen without the scored set: {100 * left_out_regret(stored, best):.1f}")


if __name__ == "__main__":
    main()
