"""What an audit advises for a site, and the one command that does it."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from farshore.run.opened import OpenRun
from farshore.sites import commands
from farshore.sites.scale import Scale
from farshore.sites.site_labels import SiteLabels
from farshore.sites.verdicts import Finding

_MOST_SUGGESTED = 5000


@dataclass(frozen=True)
class Adviser:
    """Holds what an audit was given."""

    run: OpenRun
    data: Any
    reading: Mapping[str, Any]
    scale: Scale
    out: Path | None
    labels_file: Any
    labels: Mapping[str, SiteLabels]
    sources: Sequence[str]
    """Of the only site, where the labels' file named them."""

    def advised(self, name: str, site: Finding) -> Finding:
        if site.verdict == "holds":
            return site
        advice, command = self._mend(name) if site.verdict == "fails" else self._measure(name, site)
        if any(change.matters and change.is_fault for change in site.changes):
            advice = f"First check how the changed columns are recorded here, and mend them if you can. {advice}"
        return replace(site, advice=advice, command=command)

    def _mend(self, name: str) -> tuple[str, str | None]:
        if self.run.model.target.dense or self.run.auditor.kept is None:
            return "To mend the model, label this site, and train again with it as a labeled domain.", None
        if file := self._own_file(name):
            command = commands.update_command(_absolute(self.run.path), file, self._settings())
            return "To mend the model, let it learn from these labels.", command
        advice = "To mend the model, let it learn from a few labels. The command `suggest` picks the samples."
        return advice, self._suggest(name, "learning")

    def _measure(self, name: str, site: Finding) -> tuple[str, str | None]:
        advice = (
            f"About {site.labels_needed:,}{' more' * bool(site.labeled)} labels would settle it, unless the truth is "
            f"very near the limit of {self.scale.show(self.scale.limit)}. The command `suggest` picks them."
        )
        # More are picked than are likely to be needed, since the labelling page says when to stop.
        words: list[Any] = ["--count", min(site.labeled + 2 * site.labels_needed, site.samples, _MOST_SUGGESTED)]
        if (file := self._own_file(name)) and self.labels[name].random:
            words += ["--labels", file]
        return advice, self._suggest(name, "measuring", *words, *commands.flags({"limit": self.scale.given_limit}))

    def _own_file(self, name: str) -> Path | None:
        """The labels' file, if it is of this site alone."""
        own = list(self.labels) == [name] and isinstance(self.labels_file, str | os.PathLike)
        return _absolute(self.labels_file) if own else None

    def _settings(self) -> dict[str, Any]:
        own = {name: value for name, value in self.reading.items() if name != "domains"}
        return own | commands.opening(self.run.backbone)

    def _suggest(self, name: str, purpose: str, *words: Any) -> str | None:
        if not (inputs := self._inputs(name)):
            return None
        stem = f"{purpose}-" + (re.sub(r"\W+", "-", name).strip("-")[:60] or "site")
        names = (f"{stem}-{number}.csv" if number > 1 else f"{stem}.csv" for number in count(1))
        out = next(file for each in names if not (file := _absolute(self.out or ".") / each).exists())
        flags = ["--for", purpose, *words, *commands.flags(self._settings()), "--out", out]
        return commands.as_command("suggest", _absolute(self.run.path), *inputs, *flags)

    def _inputs(self, name: str) -> Sequence[Any]:
        """Nothing where the site was given in memory."""
        places = dict(self.data) if isinstance(self.data, Mapping) else {}
        places |= self.run.reading(dict(self.reading)).domains
        if not isinstance(place := places.get(name, self.data), str | os.PathLike):
            return self.sources
        return [_absolute(place)] if name in places else [_absolute(place), f"--site={name}"]


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))
