"""One run of `auto` for each task and labeled domain, and all that its models answer, stored for trying rules on."""

import dataclasses
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import torch
from tasks import TASKS, Task

from farshore import targets
from farshore.adapters import Home
from farshore.data.index import Index
from farshore.data.roles import test_samples
from farshore.learners.trial import CandidateTests
from farshore.predictors import Predictor
from farshore.run.opened import OpenRun
from farshore.runner.execute import execute
from farshore.runner.workspace import Workspace
from farshore.settings import Settings
from farshore.sites.adaptation import home_of
from farshore.sites.reference import ReferenceSummary
from farshore.targets import Target


def scored_samples(index: Index, domain: str, target: Target) -> Index:
    samples = test_samples(index, domain)
    return samples if target.dense else samples.take(target.scorable(samples.meta["label"]))


def train(task: Task, index: Index, settings: Settings, out: Path) -> dict:
    """One real run. Afterwards every candidate that it tried answers for each domain's test samples."""
    trials, run_trial, started = [], CandidateTests.run, time.process_time()

    def remember(tests, *arguments, **keywords):
        trial = run_trial(tests, *arguments, **keywords)
        trials.extend([] if tests.is_heat else [trial])
        return trial

    with mock.patch.object(CandidateTests, "run", remember):
        model = execute(Workspace(index, None), settings, out, overwrite=True)
    seconds, target, domains = time.process_time() - started, model.target, {}
    for domain in index.domains if not target.dense else ():
        samples = scored_samples(index, domain, target)
        domains[domain] = {
            "targets": target.encode(samples.meta["label"]),
            "outputs": model.read(samples),
            "answers": [each.model.answers(each.model.read(samples).matrix) for each in trials],
            "readable": [torch.from_numpy(each.model.modality.readable(samples)) for each in trials],
        }
    return {
        "task": task.name,
        "labeled": settings.labeled[0],
        "modality": index.modality,
        "target": [target.name, target.metric.name, target.state()],
        "names": [each.candidate.name for each in trials],
        "evidence": [dataclasses.asdict(each.tests) for each in trials],
        "domains": domains,
        "seconds": seconds,
    }


def train_missing(tasks: list[Task], data: Path, out: Path, **settings) -> Iterator[Path]:
    for task in tasks:
        for labeled in task.labeled:
            if not (file := out / task.name / f"{labeled}.pt").exists():
                given = task.settings(labeled=labeled, report=False, **settings)
                torch.save(train(task, task.read(data, labeled), given, file.with_suffix("")), file)
                yield file


@dataclasses.dataclass
class Record:
    """What `train` stored. The labeled domain's entry in `domains` has its fresh samples."""

    task: str
    labeled: str
    modality: str
    target: Target
    names: list[str]
    """Of the candidates."""
    evidence: list[dict]
    domains: dict[str, dict]
    """`targets`, the run's `outputs` with its members' features, and each candidate's `answers` and `readable`."""
    seconds: float
    """Of one core."""
    path: Path
    """The run."""

    @property
    def sites(self) -> list[str]:
        return [domain for domain in self.domains if domain != self.labeled]

    @property
    def validation(self) -> float:
        return json.loads((self.path / "metrics.json").read_text())["validation"]

    @property
    def score_at_sites(self) -> float:
        sites = map(self.domains.get, self.sites)
        return sum(self.target.score(each["outputs"].matrix, each["targets"]) for each in sites) / len(self.sites)

    def open(self) -> tuple[Predictor, Home]:
        run = OpenRun(self.path, "cpu")
        return run.model, home_of(ReferenceSummary.load(run.folder, self.target), self.target)

    def samples(self, data: Path) -> dict[str, Index]:
        """Beside the rows of `domains`."""
        index = TASKS[self.task].read(data, self.labeled)
        return {domain: scored_samples(index, domain, self.target) for domain in index.domains}


def load(tasks: list[Task], out: Path) -> Iterator[Record]:
    for file in (file for task in tasks for file in sorted((out / task.name).glob("*.pt"))):
        stored = torch.load(file, weights_only=False)
        name, metric, state = stored["target"]
        yield Record(**stored | {"target": targets.find(name)(metric).restore(state)}, path=file.with_suffix(""))


def cached(record: Record, measure: Callable[..., list[dict]], *arguments) -> list[dict]:
    """A measure's rows, kept beside the run. Delete the file after changing what it measures."""
    file = record.path.with_suffix(f".{measure.__module__}.json")
    if not file.exists():
        file.write_text(json.dumps(measure(record, *arguments)))
    return json.loads(file.read_text())
