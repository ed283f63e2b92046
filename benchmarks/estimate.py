"""The error of accuracy estimates that use no label, over all single-source pairs, with default settings.

python benchmarks/estimate.py pacs amazon-reviews.csv
"""

import argparse
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog

from farshore.console import log
from farshore.files import read_json
from farshore.inference.estimation import estimate
from farshore.inference.evaluation import evaluate
from farshore.predictors.stored import load_predictor
from farshore.runner.execute import execute
from farshore.runner.workspace import Workspace
from farshore.settings import Settings
from farshore.storage.folder import RunFolder

TRANSPORTED = 1000


def thresholded(validation: np.ndarray, target: np.ndarray, accuracy: float) -> float:
    """ATC: the share of scores above the one that as many validation samples pass as are right."""
    return float((target >= np.quantile(validation, 1 - accuracy)).mean())


def transported(probabilities: np.ndarray, shares: np.ndarray) -> float:
    """COT: the mean probability of the classes given by the best assignment that keeps the validation shares."""
    some = probabilities[np.random.default_rng(0).permutation(len(probabilities))[:TRANSPORTED]]
    n, k = some.shape
    margins = sparse.vstack([sparse.kron(sparse.eye(n), np.ones((1, k))), sparse.kron(np.ones((1, n)), sparse.eye(k))])
    return -linprog(-some.ravel(), A_eq=margins, b_eq=np.concatenate([np.ones(n), n * shares])).fun / n


def pairs(data: Path, seed: int) -> Iterator[dict[str, object]]:
    workspace = Workspace.read(data, Settings())
    for source in workspace.index.domains:
        with tempfile.TemporaryDirectory() as scratch:
            folder = RunFolder(Path(scratch))
            execute(workspace, Settings(labeled=(source,), test=(), seed=seed, report=False), folder.path)
            model, reference = load_predictor(folder, "auto"), read_json(folder.reference)
        model.modality.settings = model.modality.settings.model_copy(update={"test": None})
        roles, _ = workspace.roles(model.modality)
        validation = evaluate(model, roles.validation, "Validating")
        known = (validation.logits.double() / model.temperature).softmax(1).numpy()
        shares = np.bincount(validation.targets, minlength=len(model.classes)) / len(known)
        for name in roles.test_domains:
            target = evaluate(model, roles.test.of(name), f"Testing {name}")
            found = (target.logits.double() / model.temperature).softmax(1).numpy()
            ours = estimate(reference, target, model.temperature)
            yield {
                "pair": f"{source} -> {name}",
                "shift": ours["shift"],
                "accuracy": target.tally.score("accuracy"),
                "difference of confidences (farshore)": ours["estimated_accuracy"],
                "average confidence": found.max(1).mean(),
                "ATC": thresholded(known.max(1), found.max(1), reference["accuracy"]),
                "COT": transported(found, shares),
                "validation accuracy": reference["accuracy"],
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="+", type=Path, help="classification data sets with labels in every domain")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    log.setLevel(logging.ERROR)
    for data in arguments.data:
        rows = pd.DataFrame([row for seed in range(arguments.seeds) for row in pairs(data, seed)]).set_index("pair")
        errors = 100 * rows.drop(columns=["shift", "accuracy"]).sub(rows["accuracy"], axis=0).abs()
        print(f"\n{data.name}: means of {arguments.seeds} seeds")
        print(rows.groupby("pair").mean().round(3).to_string())
        print(f"\nAbsolute error in points\n{errors.agg(['mean', 'max']).T.round(1).to_string()}")
        lost = rows["validation accuracy"] - rows["accuracy"]
        print(f"Rank correlation of shift and lost accuracy: {rows['shift'].corr(lost, 'spearman'):.2f}", flush=True)


if __name__ == "__main__":
    main()
