"""`Run.audit`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from farshore.console import log
from farshore.data.index import Index
from farshore.errors import UsageError
from farshore.inference.evaluation import describe_metric
from farshore.report.words import counted
from farshore.run.next_step import Adviser
from farshore.run.opened import OpenRun
from farshore.settings import Settings
from farshore.sites.addresses import read_addressed, read_sites
from farshore.sites.audit_page import audit_page, check_page_free
from farshore.sites.drawing import with_meta
from farshore.sites.labels import read_labels
from farshore.sites.periods import DEFAULT_PERIOD, check_period, period_starts
from farshore.sites.scale import Scale
from farshore.sites.site_labels import SiteLabels, labels_by_site
from farshore.sites.verdicts import Finding, alarming_verdicts


def audit(
    run: OpenRun,
    data: Any,
    labels: Any,
    out: str | os.PathLike[str] | None,
    limit: float | None,
    fail_on: str | None,
    time_column: str | None,
    period: str | None,
    reading: dict[str, Any],
) -> dict[str, Any]:
    settings, model, alarming = run.reading(reading), run.model, alarming_verdicts(fail_on)
    check_period(time_column, period)
    scale, folder = run.auditor.scale.with_limit(limit), None if out is None else Path(out)
    if folder is not None:
        run.check_new_folder(folder, data, settings)
        check_page_free(folder)
    file = None if labels is None else read_labels(labels, model, settings)
    sources = file.sources if file is not None and data is None and not settings.domains else []
    index = _read(run, data, sources, settings, time_column, period or DEFAULT_PERIOD)
    names, by_site = _site_names(run, index, settings), {}
    if file is not None:
        index, kept = run.readable(index, settings), run.auditor.kept
        by_site = labels_by_site(file, model, settings, index, kept.learned_keys if kept else ())
        names = [name for name in index.domains if name in names or name in by_site]
    adviser, sites = Adviser(run, data, reading, scale, folder, labels, by_site, sources), {}
    for name in names:
        samples = run.usable(index.of(name), settings, trying=file is None)
        sites[name] = adviser.advised(name, _site(run, name, samples, scale, by_site.get(name)))
    if folder is not None:
        audit_page(sites, scale, model.modality, run.path, folder).write(folder / "report.html")
    verdicts = {each.verdict for site in sites.values() for each in (site, *(site.periods or ()))}
    return describe_metric(scale.metric, model.target.name) | {
        "measure": scale.metric.title,
        "validation": scale.validation,
        "limit": scale.limit,
        "alarm": not verdicts.isdisjoint(alarming),
        "sites": {name: site.summary() for name, site in sites.items()},
    }


def _read(
    run: OpenRun, data: Any, sources: Sequence[str], settings: Settings, time_column: str | None, period: str
) -> Index:
    """With `meta["period"]` under a `time_column`. `sources` are where the labels' file says that its site lies."""
    if sources and time_column:
        raise UsageError("--time-column needs the site's data. Give it as DATA, or with --domain NAME=PATH.")
    if sources:
        return with_meta(read_addressed(sources, run.model.modality.name, settings), domain="site")
    index = read_sites(data, settings, run.classes)
    log.info("%s", index.layout)
    if not time_column:
        return index
    return with_meta(index, period=period_starts(run.model, data, settings, index, time_column, period))


def _site_names(run: OpenRun, index: Index, settings: Settings) -> list[str]:
    trained = set(run.config.settings.labeled) - set(settings.domains)
    return [domain for domain in index.domains if domain not in trained] or index.domains


def _site(run: OpenRun, name: str, index: Index, scale: Scale, labels: SiteLabels | None) -> Finding:
    found = run.auditor.site(name, index, scale, labels)
    if "period" not in index.meta:
        return found
    periods, starts = [], index.meta["period"].to_numpy()
    for start in sorted(set(starts) - {""}):
        own = labels.take((labels.samples.meta["period"] == start).to_numpy()) if labels else None
        period = run.auditor.site(f"{name} from {start}", index.take(starts == start), scale, own)
        periods.append(replace(period, start=start))
    notes = [
        f"The verdict is '{verdict}' in {len(some)} of {counted(len(periods), 'period')}, last from {some[-1].start}."
        for verdict in ("fails", "uncertain")
        if (some := [period for period in periods if period.verdict == verdict])
    ]
    return replace(found, periods=periods, notes=[*found.notes, *notes])
