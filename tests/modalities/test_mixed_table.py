"""Dates, free text and the scalings of numbers."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from small_modalities import assert_restores, fitted, index_of, model_inputs

import farshore
from farshore.data.privacy import pooled
from farshore.modalities.table import example
from farshore.modalities.table.encoding import MISSING
from farshore.modalities.table.modality import Table
from farshore.settings import Settings


def orders(rows, seed):
    """An order is late if two of these hold: it came at a weekend, its note says `fragile`, it is heavy."""
    random = np.random.default_rng(seed)
    dates = pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(0, 500 * 24, rows), "h")
    fragile, weight = random.random(rows) < 0.5, random.normal(20, 5, rows).round(2)
    notes = [[f"w{word}" for word in random.integers(0, 40, 5)] + ["Fragile!"] * int(each) for each in fragile]
    late = (dates.day_of_week >= 5).astype(int) + fragile + (weight > 20) >= 2
    columns = {"placed": dates.strftime("%d/%m/%Y %H:%M"), "note": list(map(" ".join, notes)), "weight": weight}
    return pd.DataFrame({"label": np.where(late, "late", "prompt"), **columns, "van": random.choice(["p", "q"], rows)})


def test_a_weekday_a_word_and_a_number_are_learned_together_and_exported(tmp_path):
    orders(1000, 0).to_csv(tmp_path / "orders.csv", index=False)
    settings = {"method": "erm", "report": False, "missing": {"weight": ["-1"]}}
    run, new = farshore.train(tmp_path / "orders.csv", out=tmp_path / "run", **settings), orders(300, 1)
    assert (run.predict(new).labels == new["label"]).mean() > 0.93

    new.loc[0, "weight"], new.loc[1, "placed"], new.loc[2, "note"] = -1, "NA", ""
    session = onnxruntime.InferenceSession(run.export(tmp_path / "model.onnx")["file"])
    about = json.loads(session.get_modelmeta().custom_metadata_map["preprocessing"])
    found = session.run(None, example.prepare(new.astype("str").to_dict("records"), about))[0]
    np.testing.assert_allclose(found.max(1), run.predict(new).confidences, atol=1e-4)


@pytest.mark.parametrize("method", ["auto", "trees"])
def test_the_default_and_trees_learn_them_too(method, tmp_path):
    orders(1000, 0).to_csv(tmp_path / "orders.csv", index=False)
    run, new = (
        farshore.train(tmp_path / "orders.csv", method=method, report=False, out=tmp_path / "run"),
        orders(300, 1),
    )
    assert (run.predict(new).labels == new["label"]).mean() > 0.93


def test_calendar_parts_agree_with_pandas():
    dates = pd.Series(np.random.default_rng(0).integers(-(2**32), 2**33, 2000).astype("datetime64[s]"))
    dates[:3] = pd.to_datetime(["2000-02-29 23:59:59", "1900-03-01 00:00:00", "2023-12-31 00:00:00"])
    table, _ = fitted(Table, index_of(when=dates))
    expected = np.column_stack([dates.dt.hour, dates.dt.day_of_week, dates.dt.month - 1])
    np.testing.assert_array_equal(table.decode(index_of(when=dates))[:, :3], expected)


def test_an_unseen_month_is_missing_and_the_trend_stops():
    table, _ = fitted(Table, index_of(when=pd.date_range("2024-01-01", "2024-03-31")))
    july, later, last = table.decode(index_of(when=["2024-07-07", "2031-09-07", "2024-03-31"]))
    assert torch.equal(july, later) and (july == MISSING).sum() == 4
    assert torch.equal(july[july != MISSING], last[july != MISSING])


def test_one_season_of_several_years_has_a_yearly_trend():
    winters = pd.date_range("2022-01-01", "2022-02-28").append(pd.date_range("2023-01-01", "2023-02-28"))
    table, _ = fitted(Table, index_of(when=winters))
    assert table.decode(index_of(when=["2022-01-01", "2022-11-30", "2023-07-01"]))[:, 5].tolist() == [-1, -1, 1]


SKEWED = np.append(np.random.default_rng(0).lognormal(0, 2, 200), [0, -3])
LOGS = np.sign(SKEWED) * np.log1p(100 * np.abs(SKEWED) / np.median(pooled(np.abs(SKEWED[SKEWED != 0]))))


@pytest.mark.parametrize(
    ("scaling", "values", "tolerance"),
    [(None, SKEWED, 1e-5), ("log", LOGS, 1e-5), ("quantile", SKEWED.argsort().argsort(), 0.1)],
)
def test_the_fixed_backbone_passes_scaled_numbers_on(scaling, values, tolerance, tmp_path):
    train = index_of(x=SKEWED)
    table, backbone = fitted(Table, train, Table.default_backbone(frozenset({"features"})), scaling=scaling)
    assert table.tunes() == ("head",)
    found = backbone(model_inputs(table, train))[:, 0]
    np.testing.assert_allclose(found, (values - values.mean()) / values.std(), atol=tolerance)
    assert_restores(table, backbone, train, tmp_path)


def test_the_logarithm_of_an_undeclared_placeholder_is_cut_off():
    table, backbone = fitted(Table, index_of(chol=[200.0, 220.0, 240.0] * 5), "columns", scaling="log")
    found = backbone(model_inputs(table, index_of(chol=[0.0, 1e9])))[:, 0]
    np.testing.assert_allclose(found, [-6, 6], atol=1e-4)


def test_a_declared_placeholder_is_missing_in_training_and_after():
    table = Table(Settings(missing={"Chol": ["0"]}))
    table.fit(index_of(chol=[0.0, 200.0, 240.0] * 5))
    assert table.columns[0].centre == 220
    assert not model_inputs(table, index_of(chol=["0", "0,0", None])).any()
