"""What the runs of `auto.py` make of their test domains, read once and stored, for `sites.py`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from auto import DATA_SETS

from farshore.data.keys import with_keys
from farshore.data.read import read_index
from farshore.data.roles import test_samples
from farshore.run.opened import OpenRun
from farshore.sites.assessment import Scale
from farshore.sites.auditing import common_warnings
from farshore.sites.columns import Change, changes, describe_columns
from farshore.sites.kept import Kept
from farshore.sites.observations import Observations, observe, random_rows
from farshore.storage.folder import RunFolder
from farshore.targets import Target

_MOST_SAMPLES = 2000


@dataclass
class Site:
    seen: Observations
    """Its `errors` come from the labels, and no audit reads them."""
    labels: list[str]
    changes: list[Change]
    warnings: list[str]


@dataclass
class Source:
    """A run, and the other domains of its data set."""

    data_set: str
    path: Path
    target: Target
    scale: Scale
    reference: dict
    sites: dict[str, Site]

    def kept(self) -> Kept:
        return Kept.load(RunFolder(self.path))


def _read(data: Path, data_set: str, path: Path) -> Source:
    run = OpenRun(path)
    model, auditor, sites = run.model, run.auditor, {}
    index = read_index(data / DATA_SETS[data_set][0], run.config.settings)
    for domain in run.metrics["test"]:
        samples = test_samples(index, domain)
        samples = samples.take(samples.has_label)
        samples = with_keys(samples.take(random_rows(len(samples), _MOST_SAMPLES)))
        seen = observe(model, samples, domain, labeled=True)
        seen.errors = seen.errors.nan_to_num(1.0)  # A class that the model does not know.
        moved = changes(auditor.kept.columns, describe_columns(model.modality, samples))
        sites[domain] = Site(seen, samples.meta["label"].tolist(), moved, common_warnings(model, samples))
    return Source(data_set, path, model.target, auditor.scale, auditor.reference, sites)


def sources(data: Path, runs: Path, out: Path, only: list[str]) -> Iterator[Source]:
    """Of the finished runs. One that was trained again is read again."""
    for data_set in only:
        for finished in sorted((runs / data_set).glob("*.pt")):
            stored = out / data_set / finished.name
            if not stored.is_file() or stored.stat().st_mtime < finished.stat().st_mtime:
                stored.parent.mkdir(parents=True, exist_ok=True)
                torch.save(_read(data, data_set, finished.with_suffix("")), stored)
            yield torch.load(stored, weights_only=False)
