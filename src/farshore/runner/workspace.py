"""The data of one or more runs, read and checked once."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from torch import nn

from farshore.console import log
from farshore.data.audit import audit
from farshore.data.index import Index, Problem, Roles
from farshore.data.keys import with_keys
from farshore.data.read import read_index
from farshore.data.roles import assign_roles
from farshore.inference.screening import find_problems, screen, warn
from farshore.modalities.base import Modality
from farshore.settings import Settings

_WARNINGS = 12


@dataclass
class Workspace:
    index: Index
    data: str | None
    """DATA's path, where it is one."""
    module: nn.Module | None = None
    """A backbone given in Python. Each run trains a copy."""
    shared: Path | None = None
    """A folder in which runs keep one copy of frozen weights and of common first stages."""
    _problems: dict[str, list[Problem]] = field(default_factory=dict)
    _audited: bool = False

    @classmethod
    def read(cls, data: Any, settings: Settings, module: nn.Module | None = None) -> "Workspace":
        index = read_index(data, settings)
        log.info("%s", index.layout)
        return cls(index, os.path.abspath(data) if isinstance(data, str | os.PathLike) else None, module)

    def roles(self, modality: Modality) -> tuple[Roles, list[Problem]]:
        """The run's samples, all readable, and those that `--skip-bad` left out."""
        settings = modality.settings
        self.index = with_keys(self.index)
        roles = assign_roles(self.index, settings)
        used = dict.fromkeys(roles.labeled_domains + roles.unlabeled_domains + roles.test_domains)
        problems = []
        for domain in used:
            masks_unread = "mask" in self.index.inputs and domain not in roles.labeled_domains + roles.test_domains
            if (key := f"{domain} {masks_unread}") not in self._problems:
                part = self.index.of(domain)
                self._problems[key] = find_problems(modality, _without_masks(part) if masks_unread else part)
            problems += self._problems[key]
        index, skipped = screen(self.index, problems, settings.skip_bad)
        if not self._audited:
            self._audited = True
            findings = [problem for problem in index.problems if not problem.fatal]
            findings += audit(index.take(index.meta["domain"].isin(used).to_numpy()))
            for problem in findings[:_WARNINGS]:
                warn(problem)
            if len(findings) > _WARNINGS:
                log.warning("`farshore check` lists %d more findings.", len(findings) - _WARNINGS)
        return (assign_roles(index, settings) if skipped else roles), skipped


def _without_masks(index: Index) -> Index:
    return replace(index, meta=index.meta.assign(label=""), inputs=index.inputs.assign(mask=""))
