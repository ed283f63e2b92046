"""Scores `audit`, `suggest` and `update` on every single-source pair of domains, with the runs that `auto.py` left.

    python benchmarks/auto.py DATA --out runs/auto
    python benchmarks/sites.py DATA --runs runs/auto [--update]

Each data set of classes is audited by a rule that was fitted on the others. The rule that is printed last was fitted
on all, and belongs in `sites/rule.py`. The rule for numbers is not fitted. What the runs make of each site is stored
in --out, so a second call takes seconds; delete the files *.signals.pt there after changing a signal.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from auto import DATA_SETS
from common import hardware, parser, quiet
from site_pairs import Site, Source, sources
from site_rule import SEVERE, SLIGHT, Pair, covers, fit

from farshore.machine import derive_seed
from farshore.run.opened import OpenRun
from farshore.sites import updating
from farshore.sites.assessment import Assessment, conclude, expected_loss, obstacles
from farshore.sites.kept import Labeled
from farshore.sites.rule import LIMIT
from farshore.sites.signals import measure
from farshore.sites.suggesting import typical_samples

LABELS = 20


def stored(source: Source, out: Path, kind: str, compute: Callable[[Source], Any]) -> Any:
    path, read = (out / source.data_set / f"{source.path.name}{ending}.pt" for ending in (f".{kind}", ""))
    if not path.is_file() or path.stat().st_mtime < read.stat().st_mtime:
        torch.save(compute(source), path)
    return torch.load(path, weights_only=False)


def pairs_of(source: Source) -> list[Pair]:
    kept, found = source.kept(), []
    for name, site in source.sites.items():
        signals = measure(source.target, kept, site.seen)
        blocks, error = obstacles(signals, site.changes, site.warnings), float(site.seen.errors.mean())
        pair = source.data_set, f"{source.path.name} -> {name}", source.target, source.scale, len(site.seen)
        found.append(Pair(*pair, signals, blocks, error))
    return found


def gain(run: OpenRun, site: Site, rows: np.ndarray) -> tuple[float, float]:
    """In accuracy on the site's other samples, and the accuracy lost on the old domain."""
    model, kept = run.model, run.auditor.kept
    names = [*model.classes, *sorted({site.labels[row] for row in rows} - set(model.classes))]
    truth = torch.tensor([names.index(label) if label in names else -1 for label in site.labels])
    updated, _ = updating.refit(model, kept, Labeled(site.seen.take(rows).features, truth[rows]), names, None)
    others = np.setdiff1d(np.arange(len(truth)), rows)

    def change(features: list[torch.Tensor], wanted: torch.Tensor) -> float:
        after, before = (updating.outputs_from_features(each, features).matrix.argmax(1) for each in (updated, model))
        return float((after == wanted).float().mean() - (before == wanted).float().mean())

    at_site = change(site.seen.take(others).features, truth[others])
    return at_site, -change(kept.validation.features, kept.validation_targets)


def updates_of(source: Source) -> list[dict]:
    run, rows = OpenRun(source.path), []
    for name, site in source.sites.items():
        if site.seen.errors.mean() - source.scale.baseline > SEVERE:
            count = len(site.labels)
            suggested, cost = gain(run, site, typical_samples(site.seen.features, LABELS, np.zeros(count, bool)).copy())
            generator = np.random.default_rng(derive_seed(source.path.name, name))
            at_random, _ = gain(run, site, generator.permutation(count)[:LABELS])
            rows.append({"data set": source.data_set, "suggested": suggested, "at random": at_random, "cost": cost})
    return rows


def audit_row(pair: Pair, found: Assessment) -> dict:
    unit = pair.scale.unit
    return {
        "data set": pair.data_set,
        "pair": pair.name,
        "loss": pair.loss,
        "verdict": found.verdict,
        "covered": covers(pair, found),
        "width": np.ptp(found.interval) / unit,
        "error": abs(found.error - pair.error) / unit,
        "by confidence": abs(pair.signals["doubt"] - pair.loss) if pair.target.has_classes else np.nan,
    }


def audit_summary(rows: pd.DataFrame) -> dict:
    def told(verdict: str, among: pd.Series) -> str:
        return f"{(rows['verdict'][among] == verdict).sum()}/{among.sum()}"

    return {
        "pairs": len(rows),
        "lost >15, holds": told("holds", rows["loss"] > SEVERE),
        "lost >15, fails": told("fails", rows["loss"] > SEVERE),
        "lost <5, holds": told("holds", rows["loss"] < SLIGHT),
        "lost <10, fails": told("fails", rows["loss"] < LIMIT),
        "holds, lost <10": f"{((rows['verdict'] == 'holds') & (rows['loss'] < LIMIT)).sum()}"
        f"/{(rows['verdict'] == 'holds').sum()}",
        **(100 * rows[["covered", "width", "error", "by confidence"]].mean()),
    }


def update_summary(rows: pd.DataFrame) -> dict:
    ahead = rows["suggested"] - rows["at random"]
    means = dict(100 * rows[["suggested", "at random", "cost"]].mean())
    return {"pairs": len(rows), **means, "ahead": 100 * ahead.mean(), "standard error": 100 * ahead.sem()}


def show(title: str, rows: list[dict], summary: Callable[[pd.DataFrame], dict], path: Path) -> None:
    if rows:
        (table := pd.DataFrame(rows)).to_csv(path, index=False)
        parts = dict(list(table.groupby("data set", sort=False))) | {"all pairs": table}
        lines = pd.DataFrame.from_dict({name: summary(part) for name, part in parts.items()}, orient="index")
        print(f"\n{title}\n{lines.round(1).dropna(axis=1, how='all').to_string()}")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--runs", type=Path, default=Path("runs/auto"), help="the --out of auto.py")
    arguments.add_argument("--out", type=Path, default=Path("runs/sites"))
    arguments.add_argument("--only", nargs="+", choices=DATA_SETS, default=[*DATA_SETS])
    arguments.add_argument("--update", action="store_true", help="also score 20 labels, which takes minutes")
    given, classes, numbers, updates = arguments.parse_args(), [], [], []
    quiet()
    for source in sources(given.data, given.runs, given.out, given.only):
        get = partial(stored, source, given.out)
        if source.target.has_classes:
            classes += get("signals", pairs_of)
            updates += get("updates", updates_of) if given.update else []
        else:
            for pair in get("signals", pairs_of):
                loss = expected_loss(pair.target, source.kept(), pair.signals, pair.scale, pair.samples)
                numbers.append(audit_row(pair, conclude(pair.target, pair.scale, pair.signals, loss, pair.obstacles)))
    names = dict.fromkeys(pair.data_set for pair in classes)
    if len(names) < 2:
        raise SystemExit(f"{given.runs} needs runs on at least two data sets of classes.")
    rules = {name: fit([pair for pair in classes if pair.data_set != name]) for name in names}
    audits = [audit_row(pair, pair.audit(rules[pair.data_set])) for pair in classes]
    print(hardware())
    show("Audits of classes, in points of accuracy", audits, audit_summary, given.out / "classes.csv")
    show("Audits of numbers and tags, in points of their scale", numbers, audit_summary, given.out / "numbers.csv")
    show(f"Points gained from {LABELS} labels", updates, update_summary, given.out / "updates.csv")
    print(f"\nFitted on all: {fit(classes)}")


if __name__ == "__main__":
    main()
