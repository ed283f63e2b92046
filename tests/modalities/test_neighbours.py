"""From file to answer, for every data type: a sample's answer does not depend on what is predicted with it."""

import numpy as np
import pandas as pd
import pytest

import farshore
from farshore import modalities
from farshore.testing import toys


def inputs_of(modality, data, folder):
    """The number of toy samples, and a function that gives some of them as users would."""
    if data.is_file():
        rows = pd.read_csv(data, dtype=str)

        def write(chosen):
            rows.iloc[chosen].to_csv(folder / "some.csv", index=False)
            return [folder / "some.csv"]

        return len(rows), write
    if modality == "sparse":
        lines = np.array([line for path in sorted(data.iterdir()) for line in path.read_text().splitlines()])

        def write(chosen):
            (folder / "some.svmlight").write_text("\n".join(lines[chosen]))
            return [folder / "some.svmlight"]

        return len(lines), write
    files = sorted(path for path in data.rglob("*.*") if path.parent.name != "masks")
    return len(files), lambda chosen: [files[number] for number in chosen]


@pytest.mark.parametrize("modality", modalities.names())
def test_an_answer_is_the_same_alone_and_among_any_others(modality, toy, tmp_path, monkeypatch):
    monkeypatch.setenv("FARSHORE_CACHE_GB", "0")
    settings = toy(modality) | {"method": "erm", "test": "t", "set": dict(toys.toy(modality).settings)}
    run = farshore.train(**settings | {"epochs": 8}, out=tmp_path / "run")
    count, some = inputs_of(modality, settings["data"], tmp_path)

    def answers(chosen):
        found = run.predict(some(chosen))
        return np.array(found.masks if modality == "segmentation" else found.probabilities)

    whole, generator = answers(np.arange(count)), np.random.default_rng(0)
    assert np.ptp(whole, axis=0).max() > 1e-3, "the answers must differ for the test to mean anything"
    for size in 1, 1, 2, 5, 13:
        chosen = generator.choice(count, size, replace=False)
        np.testing.assert_allclose(answers(chosen), whole[chosen], atol=1e-5)
