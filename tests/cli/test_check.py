import subprocess
import sys

import numpy as np
import pandas as pd
from runs import cli

from farshore.testing import toys

_IMPORTS = """
import sys
from farshore.cli import main
for words in (["--help"], ["train", "--help"], ["check", sys.argv[1], "--labeled", "a"]):
    sys.argv[1:] = words
    try:
        main()
    except SystemExit as stop:
        assert not stop.code
print("imported:", *sorted({"torch", "sklearn", "scipy", "pandas"} & set(sys.modules)))
"""


def test_help_and_the_check_of_a_table_import_no_heavy_library(tmp_path):
    command = [sys.executable, "-c", _IMPORTS, toys.write_data("table", tmp_path)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert "Data type: table" in lines and lines[-1] == "imported: pandas"


def test_it_shows_the_target_the_shares_and_the_splits(capsys, tmp_path):
    data = toys.write_data("sparse", tmp_path)
    found = cli(capsys, "check", data, "--json").json
    assert (found["target_type"], found["inputs"]["values"][:4]) == ("class", "1 to")
    assert found["domain_details"]["a"]["shares"] == {"0": 0.4, "1": 0.35, "2": 0.25}
    assert found["domain_details"]["t"]["splits"] == {"test": 6}
    assert "Target: class (3 classes: 0 46%, 1 36%, 2 18%)" in cli(capsys, "check", data).out
    assert "Did you mean 'a'" in cli(capsys, "check", data, "--labeled", "aa").out
    assert cli(capsys, "check", data, "--set", "sparse.nothing=1").code == 2


def test_it_shows_the_range_of_a_number_in_each_domain(capsys, tmp_path):
    values = np.arange(60) + 0.5
    pd.DataFrame({"domain": np.repeat(["a", "b"], 30), "label": values, "x": values % 7}).to_csv(tmp_path / "t.csv")
    shown = cli(capsys, "check", tmp_path / "t.csv").out
    assert "Target: number (numbers from 0.5 to 59.5" in shown and "b: numbers from 30.5 to 59.5" in shown
    assert cli(capsys, "check", tmp_path / "t.csv", "--json").json["classes"] == []


def test_it_warns_of_clouds_in_another_unit(capsys, tmp_path):
    data = toys.write_data("points", tmp_path)
    for path in data.glob("t/*/*.npy"):
        np.save(path, np.load(path) * 1000)
    warning = "warning: t: 6 of 6 clouds are far outside the training scale"
    assert warning in cli(capsys, "check", data, "--labeled", "a", "--set", "points.keep_scale=true").out
    shown = cli(capsys, "check", data, "--labeled", "a").out
    assert warning not in shown and "20 to 20 points" in shown


def test_a_domain_with_a_comma_is_one_domain_in_each_command(capsys, tmp_path):
    data = toys.write_data("table", tmp_path)
    pd.read_csv(data).replace({"domain": {"a": "Paris, TX", "t": "Rome, GA"}}).to_csv(data, index=False)
    roles, quick = (
        ["--labeled", "Paris, TX", "--test", "b,Rome, GA"],
        ["--epochs", "1", "--set", "report=false", "--json"],
    )
    assert "Unknown domain" not in cli(capsys, "check", data, *roles).out
    trained = cli(capsys, "train", data, *roles, *quick, "--method", "erm", "--out", tmp_path / "run").json
    assert list(trained["test"]) == ["b", "Rome, GA"]
    scored = cli(capsys, "evaluate", tmp_path / "run", data, "--test", "Rome, GA", "--json").json
    assert scored["test"] == {"Rome, GA": trained["test"]["Rome, GA"]}
    study = ["--protocol", "single-source", "--methods", "erm", "--seeds", "1", "--out", tmp_path / "study"]
    (run,) = cli(capsys, "compare", data, *roles, *quick, *study).json["runs"]
    assert run["test"] == trained["test"]
