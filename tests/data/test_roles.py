import numpy as np
import pandas as pd
import pytest
from data_files import column, counts, make, read, tree
from hypothesis import given, settings
from hypothesis import strategies as st

from farshore.data.audit import audit
from farshore.data.keys import fingerprint, with_keys
from farshore.data.roles import assign_roles, test_samples
from farshore.data.validation import hold_out
from farshore.errors import UsageError
from farshore.settings import Settings


def frame(rows=100, domains="abc"):
    size = rows * len(domains)
    x = np.random.default_rng(0).normal(size=size)
    return pd.DataFrame({"domain": np.repeat(list(domains), rows), "label": np.resize(list("xxxxy"), size), "v": x})


def roles(data, **options):
    return assign_roles(read(data, **options), Settings(**options))


def test_the_split_is_stratified_and_seeded():
    found = roles(frame(), labeled="c,a")
    assert counts(found.validation, "domain", "label") == {("a", "x"): 8, ("a", "y"): 2, ("c", "x"): 8, ("c", "y"): 2}
    assert (found.train.domains, found.test_domains, len(found.train), len(found.test)) == (
        ["c", "a"],
        ("b",),
        180,
        100,
    )
    held = set(column(found.validation, "v"))
    assert held == set(column(roles(frame().iloc[::-1], labeled="c,a").validation, "v"))
    assert held != set(column(roles(frame(), labeled="c,a", seed=1).validation, "v"))


def test_other_domains_and_their_labels_change_nothing():
    data = frame()
    changed = pd.concat([data[:100], data[100:200].iloc[::-1].assign(label="X"), data[250:].assign(label="new")])
    first, second = (roles(each, labeled="a", unlabeled="b") for each in (data, changed))
    for part in ("train", "validation", "unlabeled"):
        assert fingerprint(getattr(first, part)) == fingerprint(getattr(second, part))
    assert column(first.unlabeled, "key") == sorted(column(first.unlabeled, "key"))
    assert (first.unlabeled.meta[["name", "label", "group"]] == "").all(axis=None)


def test_rows_without_a_label():
    data = frame(domains="ab")
    data.loc[[*range(10), 199], "label"] = None
    found = roles(data, labeled="a")
    assert (len(found.train) + len(found.validation), len(found.unlabeled), len(found.test)) == (90, 0, 99)
    assert sorted(column(roles(data, labeled="a", unlabeled="a").unlabeled, "v")) == sorted(data["v"][:10])
    assert len(test_samples(read(data), "b")) == 100


def test_shipped_splits():
    data = frame().assign(split=np.tile(["train"] * 60 + ["val"] * 15 + ["test"] * 25, 3))
    found = roles(data, labeled="a", unlabeled="b")
    assert [len(part) for part in (found.train, found.validation, found.unlabeled, found.test)] == [60, 15, 60, 25]


def test_labeled_may_be_left_out_when_one_domain_has_no_other_role(tmp_path):
    assert roles(frame(domains="a")).labeled_domains == ("a",)
    make(tree(tmp_path, ["lab"]), "disk/test/1.png", "disk/2.png")
    found = roles(tmp_path / "lab", domains={"u": tmp_path / "disk"}, unlabeled="u")
    assert (found.labeled_domains, len(found.unlabeled), found.test_domains) == (("lab",), 2, ())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--labeled photo"),
        ({"labeled": "foto"}, "Did you mean 'photo'"),
        ({"labeled": "photo", "test": "photo"}, "both --labeled and --test"),
        ({"labeled": "photo", "unlabeled": "photo"}, "both --labeled and --unlabeled"),
        ({"labeled": "bare"}, "has no labels"),
        ({"labeled": "photo", "test": "bare"}, "has no labels"),
        ({"labeled": "dull"}, "at least two classes"),
        ({"labeled": "photo", "group_column": "domain"}, "No sample can be held out"),
    ],
)
def test_bad_roles(options, message):
    data = frame(10, ["photo", "bare", "dull"])
    data.loc[10:19, "label"], data.loc[20:, "label"] = "", "x"
    with pytest.raises(UsageError, match=message):
        roles(data, **options)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(*map(st.sampled_from, ("ab", "wxyz", "0123456789ABCDEF", ["", "", "p", "q", "r"]))), min_size=1),
    st.floats(0.01, 0.99),
)
def test_the_split_keeps_its_promises(rows, fraction):
    meta = pd.DataFrame(rows, columns=["domain", "label", "key", "group"])
    held = hold_out(meta, fraction, 0, required=False)
    train, validation = meta[~held], meta[held]
    assert set(train["label"]) == set(meta["label"])
    assert not set(train["key"]) & set(validation["key"])
    assert set(train["group"]) & set(validation["group"]) <= {""}
    alone = (meta["group"] == "") & ~meta["key"].duplicated(keep=False)
    assert held.any() or not (alone & meta["label"].duplicated(keep=False)).any()


def test_keys_follow_content_alone(tmp_path):
    tree(tmp_path)
    (tmp_path / "b/dog/copy.png").write_bytes((tmp_path / "a/cat/0.png").read_bytes())
    keys = column(with_keys(read(tmp_path)), "key")
    assert keys[0] == keys[-1] and len(set(keys)) == 8
    (leak,) = [problem for problem in audit(read(tmp_path)) if "leak" in problem.what]
    assert "a/cat/0.png = b/dog/copy.png" in leak.what
    data = pd.DataFrame({"label": list("abab"), "u": [0.0, -0.0, 1, 2], "v": [np.nan, np.nan, 2, 1], "w": "k"})
    keys = column(with_keys(read(data)), "key")
    assert keys[0] == keys[1] and len(set(keys)) == 3
    assert keys == column(with_keys(read(data.iloc[:, ::-1])), "key")


def test_the_fingerprint_sees_labels_and_masks(tmp_path):
    assert fingerprint(read(frame())) != fingerprint(read(frame().replace({"y": "z"})))
    before = fingerprint(read(make(tmp_path, "images/1.png", "masks/1.png")))
    (tmp_path / "masks/1.png").write_bytes((tmp_path / "images/1.png").read_bytes())
    assert fingerprint(read(tmp_path)) != before


def test_audit_of_classes(tmp_path):
    tree(tmp_path, ["a"], ["lymph", "mono"], 5)
    found = audit(read(tree(tmp_path, ["b"], ["lymph_typical", "mono"], 1)))
    assert any("--rename lymph_typical=lymph" in problem.fix for problem in found)
    assert [problem.where for problem in found if "fewer than" in problem.what] == ["b"]
    assert not any(problem.fatal for problem in found)


def test_audit_of_columns():
    data = frame(500, "ab")
    assert audit(read(data)) == []
    assert audit(read(data.assign(label=""))) == []
    second = data["domain"] == "b"
    data = data.assign(
        row=range(1000),
        outcome=data["label"] + "!",
        score=data["v"] + 50 * (data["label"] == "y"),
        flat=data["v"].mask(second, 0),
        gaps=data["v"].mask(second),
        town=[f"t{i % 151}" for i in range(1000)],
        seen=[f"2024-01-{i % 27 + 1:02}" for i in range(1000)],
    )
    expected = {"row": "an ID", "outcome": "label away", "score": "label away", "flat": "constant in b"}
    expected |= {"gaps": "missing in b"}
    found = {problem.where: problem.what for problem in audit(read(data))}
    assert found.keys() == expected.keys()
    assert all(words in found[name] for name, words in expected.items())
