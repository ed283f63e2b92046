"""`predict` on a large table, against reading it with pandas and predicting with the libraries' own trees.

The libraries' forests have the sizes of the run's. Times are of the processor, without start-up.
"""

import tempfile
import time
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import torch
from common import hardware, parser, quiet
from sklearn.datasets import make_friedman1
from sklearn.ensemble import ExtraTreesRegressor

import farshore


def table(rows: int, seed: int) -> pd.DataFrame:
    x, y = make_friedman1(rows, noise=1, random_state=seed)
    return pd.DataFrame(x.round(4)).add_prefix("x").assign(label=y)


def library_model(kind: str, trees: int, train: pd.DataFrame):
    threads = torch.get_num_threads()
    extra = ExtraTreesRegressor(trees, max_features=5, max_leaf_nodes=512, max_depth=24, n_jobs=threads)
    boosted = lightgbm.LGBMRegressor(n_estimators=trees, max_depth=10, learning_rate=0.06, n_jobs=threads, verbose=-1)
    return (extra if kind == "extra" else boosted).fit(train.drop(columns="label"), train["label"])


def main() -> None:
    options = parser(__doc__, data=False)
    options.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    sizes, train = options.parse_args().rows, table(3000, 0)
    quiet()
    print(hardware())
    with tempfile.TemporaryDirectory() as name:
        for kind in ("extra", "boosted"):
            settings = {"method": "trees", "set": {"trees.kind": kind, "trees.leaves": 31}, "metric": "rmse"}
            run = farshore.train(train, report=False, keep="nothing", out=Path(name, kind), **settings)
            theirs = library_model(kind, run._model.net.head.classifier().trees, train)
            for rows in sizes:
                table(rows, 1).drop(columns="label").to_csv(new := Path(name, "new.csv"), index=False)
                started = time.process_time()
                theirs.predict(pd.read_csv(new))
                middle = time.process_time()
                run.predict(new)
                base, ours = np.diff([started, middle, time.process_time()])
                print(f"{kind}, {rows:,} rows: {ours:.1f} s against {base:.1f} s, {ours / base:.1f}x", flush=True)


if __name__ == "__main__":
    main()
