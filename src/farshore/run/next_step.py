"""What an audit advises for a site, and the one command that does it."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from farshore.run.opened import OpenRun
from farshore.sites import commands
from farshore.sites.scale import Scale
from farshore.sites.verdicts import Finding

_MOST_SUGGESTED = 5000


@dataclass(frozen=True)
class Request:
    """What an audit was given."""

    run: OpenRun
    data: Any
    reading: Mapping[str, Any]
    labels: Any
    limit: float | None
    out: Path | None

    @property
    def labels_file(self) -> Path | None:
        return _absolute(self.labels) if isinstance(self.labels, str | os.PathLike) else None

    def suggest(self, site: str, purpose: str, *words: Any) -> str | None:
        """None where the site was given in memory."""
        places = (dict(self.data) if isinstance(self.data, Mapping) else {}) | self.run.reading(
            dict(self.reading)
        ).domains
        if not isinstance(place := places.get(site, self.data), str | os.PathLike):
            return None
        source = [_absolute(place)] if site in places else [_absolute(place), f"--site={site}"]
        stem = (
            _absolute(self.out or ".") / f"{purpose}-{re.sub(r'[^A-Za-z0-9_]+', '-', site).strip('-')[:60] or 'site'}"
        )
        files = (Path(f"{stem}{f'-{number}' if number > 1 else ''}.csv") for number in count(1))
        flags = commands.flags({name: value for name, value in self.reading.items() if name != "domains"})
        out = next(file for file in files if not file.exists())
        return commands.as_command(
            "suggest", _absolute(self.run.path), *source, "--for", purpose, *words, *flags, "--out", out
        )


def with_next_step(site: Finding, name: str, request: Request, scale: Scale, alone: bool) -> Finding:
    """`alone` says that the labels are of one site only."""
    if site.verdict == "holds":
        return site
    first = ""
    if any(change.matters and change.is_fault for change in site.changes):
        first = "First check how these columns are recorded here, and mend them if you can. "
    own_labels = request.labels_file if site.labeled and alone else None
    if site.verdict == "fails" and request.run.model.target.dense:
        return replace(site, advice="To mend it, draw masks at this site, and train with it as a labeled domain.")
    if site.verdict == "fails" and request.run.auditor.kept is None:
        return replace(site, advice=f"{first}To mend it, train again with labels from this site.")
    if site.verdict == "fails" and own_labels:
        command = commands.update_command(_absolute(request.run.path), own_labels, request.reading)
        return replace(site, advice=f"{first}To mend the model, let it learn from these labels.", command=command)
    if site.verdict == "fails":
        advice = f"{first}To mend the model, label the samples that `suggest` picks, and give them to `update`."
        return replace(site, advice=advice, command=request.suggest(name, "learning"))
    more = " more" * bool(site.labeled)
    advice = (
        f"{first}About {site.labels_needed:,}{more} labels would settle it, unless the truth is very near the limit of "
        f"{scale.show(scale.limit)}. Label what `suggest` picks for measuring, until its page says stop."
    )
    # More are picked than are likely to be needed, since the page stops the labeller.
    words: list[Any] = ["--count", min(site.labeled + 2 * site.labels_needed, site.samples, _MOST_SUGGESTED)]
    words += [f"--limit={request.limit}"] if request.limit is not None else []
    words += ["--labels", own_labels] if own_labels and site.guaranteed else []
    return replace(site, advice=advice, command=request.suggest(name, "measuring", *words))


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))
