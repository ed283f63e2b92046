from functools import cache

import numpy as np
import pandas as pd
import pytest
from tiny_runs import ROOT

import farshore
from farshore.data.schema import Format
from farshore.modalities.table.columns import Column
from farshore.sites.columns import describe

CHANGES = {
    "other units": lambda cells, random: cells / 2.54,
    "has shifted": lambda cells, random: cells + 2 * cells.std(),
    "is empty": lambda cells, random: cells.mask(random.random(len(cells)) < 0.8),
    "shuffled": lambda cells, random: random.permutation(cells.to_numpy()),
}


def people(count, seed):
    """`height` decides. It goes with `reach`, and `age` with `pulse`, by 0.5."""
    random = np.random.default_rng(seed)
    z = random.normal(size=(6, count))
    z[[1, 3]] = 0.5 * z[[0, 2]] + 0.75**0.5 * z[[1, 3]]
    table = pd.DataFrame((170 + 10 * z.T).round(1), columns=["height", "reach", "age", "pulse", "a", "b"])
    size = z[0] + 0.2 * random.normal(size=count)
    return table.assign(ward=random.choice(list("xyz"), count), label=np.where(size > 0, "tall", "short"), size=size)


@cache
def trained(method, label="label"):
    table = people(600, 0).drop(columns="size" if label == "label" else "label").assign(domain="home")
    settings = {"set": {"trees.rounds": 20, "trees.rate": 0.3}} if method == "trees" else {}
    out = ROOT / "columns" / f"{method}-{label}"
    return farshore.train(table, labeled="home", label_column=label, method=method, out=out, report=False, **settings)


def changed(column):
    site, random = people(300, 1), np.random.default_rng(2)
    return {cause: site.assign(**{column: change(site[column], random)}) for cause, change in CHANGES.items()}


@pytest.mark.parametrize("model", [("linear",), ("trees",), ("linear", "size")], ids="-".join)
def test_a_change_is_weighed_by_what_it_does_to_the_answers(model):
    run, sites = trained(*model), changed("height")
    for cause, site in run.audit(sites)["sites"].items():
        assert site["verdict"] != "no-warning" and "'height'" in site["reasons"][0] and cause in site["reasons"][0]
        assert site["changed_columns"]["height"]["matters"]
        truth = run.evaluate({"site": sites[cause]})["test"]["site"]
        assert site["interval"][0] <= truth <= site["interval"][1]
    harmless = run.audit(changed("age") | {"fresh": people(300, 3), "new wards": people(300, 3).assign(ward="w")})[
        "sites"
    ]
    assert {name: site["verdict"] for name, site in harmless.items()} == dict.fromkeys(harmless, "no-warning")
    assert [harmless[cause]["changed_columns"]["age"]["matters"] for cause in CHANGES] == [False] * 4
    assert harmless["fresh"]["changed_columns"] == {}


def test_rows_that_lie_apart_only_where_the_model_does_not_look_are_noticed():
    site = people(300, 1)
    site.loc[:149, "a"] += 70
    found = trained("linear").audit({"site": site})["sites"]["site"]
    assert found["verdict"] == "uncertain" and "unknown class" in found["reasons"][0]


@pytest.mark.parametrize("count", [4, 5, 9, 37, 1000])
def test_no_kept_quantile_is_a_cell_or_shows_a_far_one(count):
    values = np.append(np.random.default_rng(count).normal(size=count - 1), 1e9)
    kept = np.array(describe(Column("x", Format("number")), values).get("quantiles", []))
    assert len(kept) == min(count // 5, 20) and not np.isin(kept, values).any() and (np.abs(kept) < 5).all()


def test_later_dates_and_a_part_of_the_range_are_no_fault(tmp_path):
    def dated(table, first):
        return table.drop(columns="size").assign(day=pd.Timestamp(first) + pd.to_timedelta(table.index % 59, "D"))

    table = dated(people(600, 0), "2023-01-01").assign(domain="home")
    run = farshore.train(table, labeled="home", method="trees", out=tmp_path, report=False, set={"trees.rounds": 20})
    later, more = dated(people(300, 1), "2025-01-01"), dated(people(2000, 2), "2023-01-01")
    sites = {"later": later, "undated": later.assign(day=pd.NaT), "tall": more[more["height"].between(176, 186)]}
    found = run.audit({"later": sites.pop("later")}, time_column="day")["sites"]["later"]
    assert [each["verdict"] for each in (found, *found["periods"])] == ["no-warning"] * 3
    undated, tall = run.audit(sites)["sites"].values()
    assert undated["verdict"] == "no-warning" and undated["changed_columns"]["day"]["change"] == "empty"
    assert tall["changed_columns"]["height"] == {"change": "narrowed", "matters": True}
    assert not any("column" in reason for reason in tall["reasons"])
