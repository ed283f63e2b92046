"""The list of real tasks, and their samples. Costly tasks are thinned, so that two cores can run all of them."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from farshore import targets
from farshore.data.index import Index
from farshore.data.keys import with_keys
from farshore.data.read import read_index
from farshore.data.validation import hold_out
from farshore.settings import Settings, merge, parse

FRESH_SHARE = 0.2
"""Of a labeled domain: kept out of training, to stand for a site that did not shift."""


@dataclass(frozen=True)
class Task:
    name: str
    path: str
    labeled: tuple[str, ...]
    """Each is the labeled domain of one run, and all other domains are that run's sites."""
    options: dict = field(default_factory=dict)
    most: int = 3000
    """Samples of a site; a labeled domain has a quarter more, for its fresh samples."""

    def settings(self, **more) -> Settings:
        return parse(Settings, merge(self.options, more))

    def read(self, data: Path, labeled: str) -> Index:
        """The labeled domain's fresh samples are its test split."""
        index = read_index(data / self.path, self.settings())
        rows = []
        for domain in index.domains:
            own = np.flatnonzero(index.meta["domain"] == domain)
            most = round(self.most / (1 - FRESH_SHARE)) if domain == labeled else self.most
            rows.append(np.sort(np.random.default_rng(0).permutation(own)[:most]))
        index = with_keys(index.take(np.concatenate(rows)))
        own = np.flatnonzero((index.meta["domain"] == labeled) & index.has_label)
        meta, split = index.meta.iloc[own], index.meta["split"].to_numpy(copy=True)
        if (split[own] == "test").any():
            return index
        strata = targets.find(index.target).strata(meta["label"])
        split[own[hold_out(meta.assign(label=strata), FRESH_SHARE, seed=1)]] = "test"
        return replace(index, meta=index.meta.assign(split=split))


def classes(**options) -> dict:
    return {"metric": "balanced-accuracy", **options}


def number(**options) -> dict:
    return {"target_type": "number", "metric": "mae", **options}


_SERIES = {"modality": "series"}
_LISTED = [
    Task("gas", "gas.parquet", ("batch1", "batch2", "batch6"), classes()),
    Task("heart", "heart.csv", ("cleveland", "hungarian"), classes(missing={"chol": "0"})),
    Task("adult", "adult.csv", ("usa",), classes()),
    Task("bank", "bank.csv", ("y2008",), classes(missing={"pdays": "999"})),
    Task("flights", "flights.csv", ("january",), classes(group_column="date")),
    Task("diabetes", "diabetes.csv", ("emergency",), classes()),
    Task("bike", "bike.csv", ("summer", "winter"), number(label_column="rentals")),
    Task("wine", "wine.csv", ("red", "white"), number(label_column="quality")),
    Task("tablets", "tablets.parquet", ("instrument1", "instrument2"), number(label_column="content")),
    Task("corn", "corn.parquet", ("instrument1", "instrument2"), number(label_column="content")),
    Task("beijing_air", "beijing_air.csv", ("dongsi",), number(group_column="week")),
    Task("parkinsons", "parkinsons.csv", ("men",), number(group_column="subject")),
    Task("wages", "wages.csv", ("1970s",), number()),
    Task("houses", "houses.csv", ("middle",), number(label_column="price")),
    Task("birds", "birds.csv", ("sites_1_to_8", "sites_10_to_17"), {"target_type": "multilabel"}),
    Task("activity", "activity.parquet", ("person1", "person5"), classes(recording_column="recording", window=128)),
    Task("emg", "emg", ("person0", "person3"), classes(**_SERIES, group_regex=r"(.*/take\d+)_")),
    Task("ecg", "ecg", ("patient223",), classes(**_SERIES, group_regex=r"minute(\d+)")),
    Task("sports", "sports", ("p1",), classes(**_SERIES)),
    Task("bearings", "bearings", ("load0",), classes(**_SERIES)),
    Task("spoken-digits", "spoken-digits", ("george", "nicolas"), classes()),
    Task("floor_noise", "floor_noise", ("same_floor",), classes()),
    Task("emotions", "emotions", ("men",), classes()),
    Task("spam", "spam.csv", ("video1",), classes()),
    Task("topics", "topics.csv", ("english",), classes(), 600),
    Task("tweets", "tweets.csv", ("english",), classes(), 400),
    Task("valence", "valence.csv", ("fiction",), number(), 400),
    Task("amazon", "amazon-reviews.csv", ("books",), classes(), 200),
    Task("amazon-counts", "amazon-features", ("books",), classes(), 1000),
    Task("cells", "cells", ("tecom", "bccd"), classes(), 240),
    Task("aerial", "aerial", ("scale0",), classes(), 140),
    Task("digits", "digits", ("mnist",), classes(), 200),
    Task("malaria", "malaria", ("C136P97",), classes(), 80),
    Task("waste", "waste", ("studio",), classes(), 120),
    Task("pacs", "pacs", ("photo",), classes(), 120),
    Task("lidar", "lidar", ("dense",), classes(), 400),
    Task("shapes", "shapes", ("psb",), classes(), 400),
    Task("cracks", "cracks", ("road",), most=24),
    Task("camvid", "camvid", ("day_a",), most=24),
]
TASKS = {task.name: task for task in _LISTED}
