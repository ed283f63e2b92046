"""`Run.evaluate`."""

from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter

from farshore.console import log
from farshore.data.domain_names import rejoin
from farshore.data.index import Index
from farshore.data.keys import with_keys
from farshore.data.read import read_index
from farshore.data.roles import test_samples
from farshore.errors import UsageError, unknown
from farshore.inference.decisions import describe_guarantees
from farshore.inference.evaluation import check_scorable, evaluate, summarize
from farshore.inference.groups import score_groups, with_columns
from farshore.run.opened import OpenRun
from farshore.settings import Names, Settings, parse


def evaluate_domains(
    run: OpenRun,
    data: Any,
    test: str | Sequence[str] | None,
    estimate: bool,
    by: str | Sequence[str] | None,
    adapt: str | None,
    reading: dict[str, Any],
) -> dict[str, Any]:
    columns = list(TypeAdapter(Names).validate_python(by or ()))
    settings, model = run.reading(reading), run.model
    if adapt is not None:
        run.check_adaptable(adapt)
    index = read_index(data, settings, run.classes)
    log.info("%s", index.layout)
    index = with_columns(index, data, settings, run.classes, columns)
    parts = {domain: test_samples(index, domain) for domain in _domains(run, index, test)}
    whole = estimate or adapt is not None
    parts = {
        domain: run.usable(part if whole or not part.has_label.any() else part.take(part.has_label), settings)
        for domain, part in parts.items()
    }
    labeled = [domain for domain, part in parts.items() if part.has_label.any()]
    if adapt is not None and not labeled:
        raise UsageError(
            "Only labels can score an adapted model: estimates hold for the model as it was trained. "
            "Leave out --adapt, or give it to `farshore predict`."
        )
    if columns and not labeled:
        raise UsageError("--by needs labels, and these domains have none. Leave it out, or choose others with --test.")
    for domain in labeled:
        check_scorable(model.target, parts[domain].take(parts[domain].has_label))
    evaluations, estimates, groups = {}, {}, {}
    for domain, part in parts.items():
        part, plain = with_keys(part) if model.uses_cache else part, None
        if estimate or domain not in labeled:
            plain = evaluate(model, part, f"Reading {domain}")
            estimates[domain] = run.auditor.estimate(domain, part, plain)
        if domain not in labeled:
            continue
        scored, known = run.adapted(part, adapt), part.take(part.has_label)
        reusable = plain if adapt is None and part.has_label.all() else None
        evaluations[domain] = reusable or evaluate(scored, known, f"Testing {domain}")
        groups[domain] = score_groups(scored, known, columns)
    for sentence in describe_guarantees(model.calibration, adapted=adapt is not None):
        log.info("%s", sentence)
    result = summarize(evaluations, model) | {"estimates": estimates, "adapt": adapt}
    return result | {"groups": groups} if columns else result


def _domains(run: OpenRun, index: Index, test: str | Sequence[str] | None) -> list[str]:
    if test is not None:
        names = list(rejoin(parse(Settings, {"test": test}).test or (), index.domains))
        if strange := [name for name in names if name not in index.domains]:
            raise unknown("domain", strange[0], index.domains)
        return names
    trained = run.config.settings.labeled + run.config.settings.unlabeled
    if not (names := [domain for domain in index.domains if domain not in trained]):
        log.warning("The run trained on domains of these names. Scores on its own training samples flatter it.")
    return names or index.domains
