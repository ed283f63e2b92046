"""What `--adapt auto` gains and loses: at the real sites, and at copies of them with another mix of classes."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from farshore.adapters import CorrectedPredictor, Site, auto, self_training
from farshore.sites.adaptation import fit
from suite.averages import task_mean, with_task_left_out
from suite.records import Record, cached

_MOST_SAMPLES, _SKEWED_CLASSES = 500, 3


def skewed(targets: torch.Tensor, top: int, share: float = 0.8) -> np.ndarray:
    """As many rows as there can be with this share of one class."""
    order = np.random.default_rng(top).permutation(len(targets))
    own, others = order[targets[order] == top], order[targets[order] != top]
    count = min(len(own), int(len(others) * share / (1 - share)), int(share * _MOST_SAMPLES))
    return np.concatenate([own[:count], others[: round(count * (1 - share) / share)]])


def variants(record: Record, domain: str) -> Iterator[tuple[str, np.ndarray]]:
    targets, random = record.domains[domain]["targets"], np.random.default_rng(0)
    kind = "fresh" if domain == record.labeled else "real"
    yield kind, random.permutation(len(targets))[:_MOST_SAMPLES]
    if record.target.has_classes:
        for top in random.permutation(targets.unique())[:_SKEWED_CLASSES]:
            yield f"{kind}, skewed", skewed(targets, top)
        chances = random.dirichlet(np.ones(len(record.target.names)))
        kept = np.flatnonzero(random.random(len(targets)) < (chances / chances.max())[targets])
        yield f"{kind}, random mix", random.permutation(kept)[:_MOST_SAMPLES]


def measure(record: Record) -> list[dict]:
    """For classes, the gain is that of self-training regardless, with the signals that decide on it."""
    (model, home), target, rows = record.open(), record.target, []
    for domain, stored in record.domains.items():
        for kind, chosen in variants(record, domain):
            if len(chosen) < 10:
                continue
            site = Site(model, None, home, read=stored["outputs"].take(chosen))
            row = {
                "task": record.task,
                "site": f"{record.labeled}>{domain}",
                "kind": kind,
                "classes": target.has_classes,
            }
            if target.has_classes:
                correction, pseudo = self_training.self_train(site)
                adapted, reason = CorrectedPredictor(model, correction), len(chosen) < 5 * len(target.names)
                row |= {
                    "asymmetry": pseudo.asymmetry,
                    "agreement lost": pseudo.agreement_lost,
                    "overrule": pseudo.overrule,
                }
                row |= {"moved": auto.has_moved(site), "skill": auto.skill(home), "drop": auto.confidence_drop(site)}
            else:
                adapted, reason = fit(auto.Auto(), site)
            # A mix of classes is scored on the whole site, where the rare classes have more than a sample or two.
            whole, truth = stored["outputs"], stored["targets"]
            after = whole.matrix if reason else adapted.correct(whole.matrix, whole.member_features)
            first, second = (target.score(each, truth) for each in (whole.matrix, after))
            row["gain"] = 100 * target.metric.sign * (second - first) / (1 if target.metric.is_share else first)
            if target.has_classes:
                first, second = ((each.argmax(1) == truth)[chosen].float().mean() for each in (whole.matrix, after))
                row |= {"accuracy": 100 * float(second - first)}
            rows.append(row)
    return rows


def gated(rows: pd.DataFrame, limits: tuple[float, ...]) -> pd.DataFrame:
    drop, asymmetry, agreement = limits
    allowed = (
        rows["moved"].astype(bool)
        & (rows["skill"] >= auto._LEAST_SKILL)
        & ((rows["drop"] >= drop) | rows["overrule"].astype(bool))
    )
    allowed &= (rows["asymmetry"] <= asymmetry) & (rows["agreement lost"] <= agreement)
    return rows.assign(gain=rows["gain"] * allowed, accuracy=rows["accuracy"] * allowed)


def merit(rows: pd.DataFrame) -> float:
    """A loss counts twice, and the real sites as much as all their copies."""
    rows = rows.assign(worth=rows["gain"] + rows["gain"].clip(upper=0))
    return sum(task_mean(part, "worth") for _, part in rows.groupby(rows["kind"] == "real"))


def show(title: str, rows: pd.DataFrame) -> None:
    print(title)
    for kind, part in rows.groupby("kind"):
        print(
            f"  {kind}: {task_mean(part, 'gain'):+.1f} (accuracy {task_mean(part, 'accuracy'):+.1f}); "
            f"{(part['gain'] < -3).sum()} of {len(part)} lose over 3, at worst {part['gain'].min():.1f}"
        )


def report(records: list[Record], data: Path) -> None:
    rows = pd.DataFrame(row for record in records if record.domains for row in cached(record, measure))
    others, rows = rows[~rows["classes"]], rows[rows["classes"]]
    shipped = gated(
        rows, (auto._LEAST_CONFIDENCE_DROP, self_training._MOST_ASYMMETRY, self_training._MOST_AGREEMENT_LOST)
    )
    choices = itertools.product((0.02, 0.05, 0.1), (0.7, 0.9, 1.2), (0.05, 0.1, 0.15, 9))
    left_out, best = with_task_left_out(choices, lambda limits: gated(rows, limits), merit)
    show("With the shipped limits:", shipped)
    show(f"With limits chosen without the scored task (on all tasks: {best}):", left_out)
    gains = {"shipped": shipped, "left out": left_out, "not classes, % of the error": others}
    print(
        pd.DataFrame(
            {name: each[each["kind"] == "real"].groupby("task")["gain"].mean() for name, each in gains.items()}
        ).round(1)
    )
