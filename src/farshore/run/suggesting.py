"""`Run.suggest`."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from farshore.data.index import Index
from farshore.errors import UsageError, unknown
from farshore.inference.outputs import check_not_input, check_out
from farshore.run.opened import OpenRun
from farshore.settings import Settings
from farshore.sites import commands, suggesting
from farshore.sites.addresses import read_addressed, read_sites
from farshore.sites.labelling_page import check_page_replaceable, write_page
from farshore.sites.labels import read_labels


def suggest(
    run: OpenRun,
    inputs: Any,
    count: int | None,
    purpose: str,
    out: str | os.PathLike[str] | None,
    site: str | None,
    limit: float | None,
    labels: Any,
    reading: dict[str, Any],
) -> pd.DataFrame:
    settings, model, kept = run.reading(reading), run.model, run.auditor.kept
    count = suggesting.checked_count(model, count, purpose)
    bar = run.auditor.scale.with_limit(limit).limit
    inputs = inputs if isinstance(inputs, list | tuple) else [inputs]
    path = None if out is None else Path(os.path.abspath(os.path.expanduser(out)))
    if path:
        check_out(path, run.folder, "a CSV file")
        check_out(path.with_suffix(".html"), run.folder, "a page")
    earlier = None if labels is None else read_labels(labels, model, settings)
    index = run.usable(_read_site(run, inputs, site, settings), settings)
    if path:
        check_not_input(path, inputs, index)
        suggesting.check_replaceable(path)
        check_page_replaceable(path.with_suffix(".html"))
    ranked = suggesting.ranked(model, index, count, purpose, kept.learned_keys if kept else [])
    paths = suggesting.source_paths(inputs, model.modality.name)
    data, sources = ([], paths) if site is None else (paths, [])
    table = suggesting.suggestions(model, ranked.take(slice(count)), purpose, sources, earlier)
    if path:
        folder, reading = Path(os.path.abspath(run.path)), reading | commands.opening(run.backbone)
        if purpose == "learning":
            command = commands.update_command(folder, path, reading)
        else:
            command = commands.audit_command(folder, path, data, sources, reading | {"limit": limit})
        table.attrs["next"] = command if paths else ""
        write_page(model, ranked, table, path, bar, table.attrs["next"])
        suggesting.write_table(table, path)
    return table


def _read_site(run: OpenRun, inputs: Any, site: str | None, settings: Settings) -> Index:
    if site is None:
        if settings.domains:
            raise UsageError("suggest takes the site's own files or folder, without --domain. Give that path alone.")
        return read_addressed(inputs, run.model.modality.name, settings)
    if len(inputs) != 1:
        raise UsageError(f"--site names a domain of one DATA, and there are {len(inputs)} inputs. Give one.")
    index = read_sites(inputs[0], settings, run.classes)
    if site not in index.domains:
        raise unknown("site", site, index.domains)
    return index.of(site)
