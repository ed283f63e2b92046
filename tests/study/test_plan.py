"""Tasks, rows and the settings of each run, without training."""

import pandas as pd
import pytest

import farshore
from farshore.settings import Settings, merge, parse
from farshore.study.executor import Executor
from farshore.study.plan import make_plan
from farshore.study.recipe import Design

DATA = pd.DataFrame(
    [{"domain": domain, "label": "pq"[x % 2] if domain != "u" else None, "x": x} for domain in "abcu" for x in range(8)]
)


def plan(protocol=None, methods="erm", tasks=(), grid=None, data=DATA, **settings):
    design = Design(protocol=protocol, methods=methods, tasks=tasks, grid=grid or {}, seeds=2)
    return make_plan(Executor(data, parse(Settings, merge(settings))), design, {})


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({"protocol": "single-source"}, {"a": "a//bc", "b": "b//ac", "c": "c//ab"}),
        ({"protocol": "single-source", "test": "c"}, {"a": "a//c", "b": "b//c"}),
        ({"protocol": "single-source", "labeled": "a", "unlabeled": "b"}, {"a": "a/b/c"}),
        ({"protocol": "single-labeled", "labeled": "b"}, {"b>a": "b/cu/a", "b>c": "b/au/c"}),
        ({"protocol": "leave-one-out"}, {"a": "bc//a", "b": "ac//b", "c": "ab//c"}),
        ({"protocol": "leave-one-out", "test": "b"}, {"b": "ac//b"}),
        ({"protocol": "single-labeled", "tasks": ["c:a"]}, {"c>a": "c/bu/a"}),
        ({"protocol": "single-source", "tasks": ["a:b", "a:c"]}, {"a>b": "a//b", "a>c": "a//c"}),
        ({"tasks": ["b,a:c:u", "c:a"], "test": "c"}, {"b+a>c": "ba/u/c"}),
    ],
)
def test_tasks(asked, expected):
    tasks = plan(**asked).tasks
    assert {t.name: "/".join(map("".join, (t.labeled, t.unlabeled, t.test))) for t in tasks} == expected


def test_a_grid_varies_only_the_methods_that_it_applies_to():
    grid = {"mad.heads": "1,3,3", "lr": [0.1], "unlabeled": [0, 1, 2]}
    made = plan("single-labeled", "erm,mad,dsbf,mad heads=7", ["a:b"], grid, seed=5)
    assert [each.name for each in made.variants] == [
        "erm lr=0.1",
        "mad heads=1 lr=0.1",
        "mad heads=3 lr=0.1",
        "dsbf lr=0.1 unlabeled=1",
        "dsbf lr=0.1 unlabeled=2",
        "mad heads=7 lr=0.1",
    ]
    runs = [planned.settings for planned in made.runs]
    assert [each.options.get("mad", {}).get("heads") for each in runs[:6]] == [None, 1, 3, None, None, 7]
    assert [each.unlabeled for each in runs[3:5]] == [("c",), ("c", "u")]
    assert [(each.seed, each.report) for each in runs] == [(5, True)] * 6 + [(6, False)] * 6
    assert len({planned.path for planned in made.runs}) == 12


def test_all_methods_get_the_tuning_mode_that_the_neediest_asks_for(toy):
    image = {key: toy("image")[key] for key in ("data", "backbone")}
    assert plan("single-source", "erm,mad", **image).chosen("tune") == "head"
    assert plan("single-source", "erm,dsu", **image).chosen("tune") == "last"
    assert plan("single-source", "erm,dsu,augmix", **image).chosen("tune") == "all"


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"protocol": None}, "needs --protocol"),
        ({"protocol": "single-sorce"}, "Did you mean 'single-source'"),
        ({"methods": None}, "needs methods"),
        ({"methods": "erm,mixstile"}, "Did you mean 'mixstyle'"),
        ({"methods": "erm,dsbf"}, "In the task a, dsbf needs unlabeled"),
        ({"methods": "erm,augmix"}, "augmix needs images"),
        ({"methods": "erm,mad heads=0"}, "mad.heads"),
        ({"methods": "erm mad.heads=2"}, "does not apply to erm"),
        ({"grid": {"mad.heads": [2, "many"]}}, "'many' for mad.heads"),
        ({"grid": {"heads": [2]}}, "Write mad.heads"),
        ({"grid": {"dsu.p": [0.1]}}, "changes none of the methods"),
        ({"grid": {"image.flip": [True]}}, "nothing on table data"),
        ({"grid": {"seed": [1, 2]}}, "Use --seeds"),
        ({"grid": {"lr": []}}, "has no values"),
        ({"protocol": "single-labeled", "methods": "dsbf", "grid": {"unlabeled": [3]}}, "has 2 unlabeled"),
        ({"protocol": "single-labeled", "data": DATA[DATA.domain < "c"]}, "needs three domains"),
        ({"labeled": "aa"}, "Unknown domain 'aa'"),
        ({"labeled": "a", "test": "a"}, "No task is left"),
        ({"test": "u"}, "has no labels"),
        ({"tasks": ["a"]}, "LABELED:TEST"),
        ({"seeds": 0}, "--seeds"),
        ({"metric": "miou"}, "does not suit"),
        ({"backbone": "nothing"}, "nothing"),
        ({"set": {"dsu.q": 1}}, "dsu.q"),
        ({"method": "mad"}, "--methods"),
        ({"ray_cpus": 2}, "Add --ray"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, asked, message):
    with pytest.raises(farshore.UsageError, match=message):
        farshore.compare(
            **{"data": DATA, "protocol": "single-source", "methods": "erm,mad"} | asked, out=tmp_path / "s"
        )
    assert not list(tmp_path.iterdir())
