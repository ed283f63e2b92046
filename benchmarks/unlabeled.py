"""What an unlabeled domain adds to `auto`: as it is, and thinned until 87% of it is of its commonest class.

Each domain is labeled in turn. The next one is unlabeled, and the one after that is tested.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from auto import DATA_SETS
from common import parser, quiet

import farshore

_SHARE = 0.87


def read(path: Path) -> pd.DataFrame:
    if path.is_file():
        return pd.read_csv(path)
    files = sorted(path.glob("*/*/*"))
    return pd.DataFrame([(*file.parts[-3:-1], str(file)) for file in files], columns=["domain", "label", "path"])


def skewed(table: pd.DataFrame, domain: str) -> pd.DataFrame:
    labels = table["label"][table["domain"] == domain]
    others = labels[labels != labels.mode()[0]]
    kept = round((len(labels) - len(others)) * (1 - _SHARE) / _SHARE)
    return table.drop(others.sample(max(len(others) - kept, 0), random_state=0).index)


def score(table: pd.DataFrame, **settings: object) -> float:
    with tempfile.TemporaryDirectory() as out:
        return 100 * farshore.train(table, report=False, keep="nothing", out=out, **settings).metrics["test_mean"]


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=DATA_SETS, default=["pacs", "digits", "cells", "amazon"])
    options.add_argument("--effort", default="fast")
    given = options.parse_args()
    quiet()
    for name in given.only:
        table, rows = read(given.data / DATA_SETS[name][0]), []
        domains = sorted(table["domain"].unique())
        for number, labeled in enumerate(domains):
            other, test = (domains[(number + step) % len(domains)] for step in (1, 2))
            task = DATA_SETS[name][1] | {"labeled": labeled, "test": test, "effort": given.effort}
            with_other = [score(each, unlabeled=other, **task) for each in (table, skewed(table, other))]
            rows.append([score(table, **task), *with_other])
        alone, natural, thinned = np.mean(rows, 0)
        print(f"{name}: {alone:.1f} alone, {natural - alone:+.1f} as it is, {thinned - alone:+.1f} skewed", flush=True)
