"""Stored preprocessing holds nothing that rests on fewer than five samples."""

import json
import re

import numpy as np
import pytest
import torch
from small_modalities import fitted, index_of, model_inputs

from farshore.data.privacy import pooled
from farshore.modalities.stripping import strip_preprocessing
from farshore.modalities.table import columns, encoding
from farshore.modalities.table.modality import Table
from farshore.modalities.text import counts
from farshore.modalities.text.modality import Text

VALUES = np.random.default_rng(0).lognormal(3, 1, 61)
DAYS = np.datetime64("2020-01-01") + np.arange(61) ** 2 * 2
NOTES = [f"fine {'zebrafish' * (row < 4)} {'tiger' * (row % 3 == 0)} number {row}" for row in range(61)]
ROWS = index_of(
    x=VALUES,
    when=DAYS.astype("datetime64[s]"),
    mail=["ada@example.org"] * 4 + ["bob"] * 5 + ["eve"] * 52,
    note=NOTES,
    rare=[12.345] * 2 + [67.891] * 2 + [np.nan] * 57,
)


@pytest.mark.parametrize("seed", range(5))
def test_pooled_values_are_means_of_at_least_five(seed):
    values = np.random.default_rng(seed).normal(size=5 + 7 * seed)
    means, sizes = np.unique(pooled(values), return_counts=True)
    np.testing.assert_allclose(means, [part.mean() for part in np.split(np.sort(values), sizes.cumsum()[:-1])])
    assert 5 <= sizes.min() <= sizes.max() < 10 and not len(pooled(values[:4]))


@pytest.mark.parametrize("scaling", ["robust", "standard", "log", "quantile"])
def test_a_table_stores_no_rare_name_and_no_sample_s_value(tmp_path, scaling):
    table, _ = fitted(Table, ROWS, scaling=scaling)
    table.save(tmp_path)
    text = (tmp_path / "table.json").read_text()
    assert "bob" in text and "tiger" in text and "ada@" not in text and "zebra" not in text
    stored = np.array(re.findall(r"\d+\.\d+", text), float)
    date = next(each for each in table.columns if each.kind == "date")
    assert not np.isclose(stored[:, None], [*VALUES, 12.345, 67.891], rtol=1e-9).any()
    assert not {date.centre - date.scale, date.centre + date.scale} & set(DAYS.astype(int))


def test_rare_words_are_hashed_and_still_counted(tmp_path):
    text, _ = fitted(Text, index_of(text=NOTES), "counts", terms="both")
    text.save(tmp_path)
    stored = (tmp_path / "text.json").read_text()
    assert "tiger" in stored and "zeb" not in stored and "fish" not in stored
    assert model_inputs(text, index_of(text=["zebrafish"])).any()


@pytest.mark.parametrize("kind", [Table, Text])
def test_stripping_hides_rare_names_and_keeps_the_inputs(tmp_path, monkeypatch, kind):
    rows = index_of(**ROWS.inputs.drop(columns="rare")) if kind is Table else index_of(text=NOTES)
    for module in columns, encoding, counts:
        monkeypatch.setattr(module, "FEWEST_SAMPLES", 2 if kind is Table else 1)
    old, _ = fitted(kind, rows, "mlp")
    old.save(tmp_path)
    path = tmp_path / f"{kind.name}.json"
    saved = json.loads(path.read_text())
    path.write_text(json.dumps({key: saved[key] for key in saved.keys() - {"pooled", "buckets", "unspaced"}}))
    assert "zebrafish" in path.read_text() and "hashes" in strip_preprocessing(tmp_path)[0]
    assert "zebrafish" not in path.read_text() and "ada@" not in path.read_text()
    new = kind(old.settings)
    new.restore(tmp_path)
    assert torch.equal(model_inputs(new, rows), model_inputs(old, rows))
