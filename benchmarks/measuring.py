"""How often measuring labels give a false verdict, and how many labels a true one takes, on simulated sites.

A site's classes are Gaussian, and the model is the calibrated one of the training domain. Losses come from labels that
changed their meaning, which the model's confidence cannot show. `tests/targets/test_measuring.py` runs a part of this.
"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy import special, stats

from farshore.targets import betting
from farshore.targets.measuring import Accuracy, BalancedAccuracy, CappedError, SequentialTest

SAMPLES, CAP = 2000, 10.0


def classes(random: np.random.Generator, recalls: list[float], shares: list[float], validation: float) -> pd.DataFrame:
    """Two classes. Answers are changed at random until each class has exactly its recall."""
    labels = np.repeat([0, 1], np.round(SAMPLES * np.array(shares)).astype(int))
    distance = stats.norm.ppf(validation)
    margins = random.normal(distance, 1, SAMPLES)
    right = margins > 0
    for label, recall in enumerate(recalls):
        own = labels == label
        surplus = right[own].sum() - round(recall * own.sum())
        right[random.choice(np.flatnonzero(own & (right == (surplus > 0))), abs(surplus), replace=False)] = surplus < 0
    answers, confidence = np.where(right, labels, 1 - labels), special.expit(2 * distance * np.abs(margins))
    return pd.DataFrame({"answer": answers.astype(str), "confidence": confidence, "label": labels.astype(str)})


def numbers(random: np.random.Generator, error: float, power: int, rare: float = 0.0) -> pd.DataFrame:
    """Normal errors, and a `rare` share at the cap, scaled to exactly this MAE or RMSE."""
    sizes, count = np.abs(random.normal(size=SAMPLES)) ** power, round(rare * SAMPLES)
    sizes *= (error**power * SAMPLES - count * CAP**power) / sizes[count:].sum()
    sizes[:count] = CAP**power
    return pd.DataFrame({"answer": 0.0, "confidence": np.nan, "label": (sizes ** (1 / power)).astype(str)})


def in_order(random: np.random.Generator, test: SequentialTest, site: pd.DataFrame, drawn: int) -> pd.DataFrame:
    weights = test.weights(site["answer"])
    site = site.assign(weight=weights).iloc[np.argsort(random.exponential(size=len(site)) / weights)]
    return site.assign(label=site["label"].where(np.arange(len(site)) < drawn, ""))


def labels_until(verdict: str, test: SequentialTest, site: pd.DataFrame, drawn: int, limit: float) -> float:
    """With a look after every label, which includes every tenth. Infinite if the verdict never comes."""
    side = verdict == "fails"
    for count in drawn // 5, drawn:  # Most verdicts come early.
        bounds = betting.lower_bounds(test.sides(site, count)[side], test.bets[side])
        if len(reached := np.flatnonzero(bounds > (1 - test.mean(limit) if side else test.mean(limit)))):
            return reached[0] + 1
    return np.inf


_PLAIN, _BALANCED, _MAE, _RMSE = Accuracy(), BalancedAccuracy(["0", "1"]), CappedError(CAP, 1), CappedError(CAP, 2)
_EVEN, _RARE = [0.5, 0.5], [0.9, 0.1]
AT_THE_LIMIT = {
    "accuracy 80": (_PLAIN, lambda random: classes(random, [0.8, 0.8], _EVEN, 0.9), 0.8),
    "accuracy 87": (_PLAIN, lambda random: classes(random, [0.87, 0.87], _EVEN, 0.97), 0.87),
    "accuracy 65": (_PLAIN, lambda random: classes(random, [0.65, 0.65], _EVEN, 0.75), 0.65),
    "balanced accuracy 80": (_BALANCED, lambda random: classes(random, [0.8, 0.8], _EVEN, 0.9), 0.8),
    "balanced accuracy 80, rare class at 62": (
        _BALANCED,
        lambda random: classes(random, [0.98, 0.62], _RARE, 0.9),
        0.8,
    ),
    "MAE": (_MAE, lambda random: numbers(random, 0.8, 1), 0.8),
    "MAE, 3% of errors at the cap": (_MAE, lambda random: numbers(random, 0.8, 1, 0.03), 0.8),
    "RMSE": (_RMSE, lambda random: numbers(random, 1.5, 2), 1.5),
    "RMSE, 1.5% of errors at the cap": (_RMSE, lambda random: numbers(random, 1.5, 2, 0.015), 1.5),
}
OFF_THE_LIMIT = {
    "accuracy 90, limit 80": ("holds", _PLAIN, lambda random: classes(random, [0.9, 0.9], _EVEN, 0.9), 0.8),
    "accuracy 60, limit 80": ("fails", _PLAIN, lambda random: classes(random, [0.6, 0.6], _EVEN, 0.9), 0.8),
    "accuracy 97, limit 87": ("holds", _PLAIN, lambda random: classes(random, [0.97, 0.97], _EVEN, 0.97), 0.87),
    "accuracy 75, limit 65": ("holds", _PLAIN, lambda random: classes(random, [0.75, 0.75], _EVEN, 0.75), 0.65),
    "balanced 90, limit 80": ("holds", _BALANCED, lambda random: classes(random, [0.9, 0.9], _EVEN, 0.9), 0.8),
    "balanced 90, one in ten rare": ("holds", _BALANCED, lambda random: classes(random, [0.9, 0.9], _RARE, 0.9), 0.8),
    "balanced 50, rare class at 1": ("fails", _BALANCED, lambda random: classes(random, [1, 0.01], _RARE, 0.9), 0.8),
    "MAE 0.6, limit 0.8, cap 10": ("holds", _MAE, lambda random: numbers(random, 0.6, 1), 0.8),
    "MAE 1.2, limit 0.8, cap 10": ("fails", _MAE, lambda random: numbers(random, 1.2, 1), 0.8),
    "RMSE 1.2, limit 1.5, cap 10": ("holds", _RMSE, lambda random: numbers(random, 1.2, 2), 1.5),
}


def simulate(verdict: str, test: SequentialTest, make, limit: float, sites: int, drawn: int) -> np.ndarray:
    random = np.random.default_rng(0)
    draws = (in_order(random, test, make(random), drawn) for _ in range(sites))
    return np.array([labels_until(verdict, test, site, drawn, limit) for site in draws])


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--sites", type=int, default=1000)
    options.add_argument("--labels", type=int, default=400)
    options.add_argument("--only", default="", help="the cases whose names start so")
    given, started = options.parse_args(), time.process_time()

    def chosen(cases: dict) -> list:
        return [(name, case) for name, case in cases.items() if name.startswith(given.only)]

    print(f"| site at its limit | false `holds` within {given.labels} labels |\n|---|---|")
    for name, case in chosen(AT_THE_LIMIT):
        print(f"| {name} | {np.isfinite(simulate('holds', *case, given.sites, given.labels)).mean():.1%} |", flush=True)
    print("\n| site | verdict | median labels | quartiles |\n|---|---|---|---|")
    for name, case in chosen(OFF_THE_LIMIT):
        counts = simulate(*case, given.sites, given.labels)
        low, median, high = (
            f"{each:.0f}" if each <= given.labels else f"over {given.labels}"
            for each in np.quantile(counts, [0.25, 0.5, 0.75], method="higher")
        )
        print(f"| {name} | `{case[0]}` | {median} | {low} to {high} |", flush=True)
    print(f"\n{given.sites} sites of {SAMPLES} samples each, seed 0; {time.process_time() - started:.0f} CPU seconds.")


if __name__ == "__main__":
    main()
