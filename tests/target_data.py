"""The toy data of each data type, labeled with numbers or with tags, and what a report's page says."""

import html
import re

import numpy as np
import pandas as pd

from farshore.testing import toys

TAGS = {"ant": "small;six legs", "bee": "six legs;wings", "cow": "none"}
WEIGHTS = {"ant": 200.0, "bee": 500.0, "cow": 900.0}


def relabeled(source, target_type, out):
    """A table with the labels of this target type. Files get theirs through a `path` column."""
    if source.is_file():
        frame = pd.read_csv(source)
    else:
        files = sorted(source.glob("*/*/*"))
        frame = pd.DataFrame([(str(each), *each.parts[-3:-1]) for each in files], columns=["path", "domain", "label"])
    assert set(frame["label"]) == set(toys.CLASSES)
    noise = np.random.default_rng(0).normal(0, 20, len(frame))
    frame["label"] = frame["label"].map(TAGS) if target_type == "multilabel" else frame["label"].map(WEIGHTS) + noise
    frame.to_csv(out, index=False)
    return out


def text_of(folder):
    page = (folder / "report.html").read_text(encoding="utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())
