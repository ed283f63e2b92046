"""The share of fresh rows from the labeled domain that the 90% intervals of `linear` and `trees` cover."""

import tempfile

import numpy as np
import pandas as pd
from auto import DATA_SETS
from common import parser, quiet

import farshore


def coverage(rows: pd.DataFrame, options: dict, method: str, seed: int) -> float:
    fresh = np.random.default_rng(seed).random(len(rows)) < 0.3
    table = rows.drop(columns="split", errors="ignore").assign(domain=np.where(fresh, "fresh", "home"))
    with tempfile.TemporaryDirectory() as out:
        run = farshore.train(
            table, labeled="home", method=method, seed=seed, report=False, keep="nothing", out=out, **options
        )
    return run.metrics["test_details"]["fresh"]["coverage"]


if __name__ == "__main__":
    data = parser(__doc__).parse_args().data
    quiet()
    for name in "bike", "wine", "tablets":
        path, options = data / DATA_SETS[name][0], DATA_SETS[name][1]
        domains = (pd.read_csv if path.suffix == ".csv" else pd.read_parquet)(path).groupby("domain")
        for method in "linear", "trees":
            shares = [coverage(rows, options, method, seed) for seed, (_, rows) in enumerate(domains)]
            print(f"{name}, {method}: {', '.join(f'{share:.1%}' for share in shares)}", flush=True)
