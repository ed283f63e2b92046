"""A program that calls farshore finds its own process as it left it."""

import json
import subprocess
import sys

import farshore

STATE = """
import json, logging, os, random, sys, warnings
import numpy, torch

def state():
    generators = random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    threads = torch.get_num_threads(), torch.is_grad_enabled(), torch.are_deterministic_algorithms_enabled()
    return generators, threads, list(warnings.filters), dict(os.environ), logging.root.level, logging.root.handlers[:]

before = state()
import farshore
farshore.load(sys.argv[1]).predict(sys.argv[2])
heavy = sorted({"lightning_fabric", "transformers", "sklearn", "lightgbm", "matplotlib"} & set(sys.modules))
farshore.train(sys.argv[2], labeled="a", epochs=1, report=False, out=sys.argv[3])
print(json.dumps({"same": [a == b for a, b in zip(before, state())], "heavy": heavy}))
"""


def test_global_state_stays_and_predicting_imports_no_training(toy, tmp_path):
    run = farshore.train(**toy("table"), method="trees", out=tmp_path / "trees")
    words = [sys.executable, "-c", STATE, run.path, toy("table")["data"], tmp_path / "run"]
    found = json.loads(subprocess.run(words, capture_output=True, text=True, check=True).stdout)
    assert found == {"same": [True] * 6, "heavy": []}
