"""What `farshore check` finds. Data that is held in memory, such as a table, is checked without PyTorch."""

from dataclasses import asdict
from typing import Any

from farshore import targets
from farshore.console import log
from farshore.data.audit import audit
from farshore.data.domain_names import with_existing_names
from farshore.data.index import Index, Problem
from farshore.data.keys import with_keys
from farshore.data.read import read_index
from farshore.data.registry import layout_of
from farshore.errors import unknown
from farshore.plugins import load_plugins
from farshore.settings import DataSettings, Settings
from farshore.spelling import tidy

_WITHOUT_MODEL = {*DataSettings.model_fields, "labeled", "unlabeled", "test", "plugins", "metric"}


def survey(data: Any, settings: Settings) -> dict[str, Any]:
    """How the data is read, the classes of each domain and all problems, without loading a model."""
    load_plugins(settings.plugins)
    if settings.model_dump(exclude=_WITHOUT_MODEL, exclude_defaults=True):
        from farshore.runner.early_checks import check_early

        check_early(settings)
    index = read_index(data, settings)
    log.info("%s", index.layout)
    settings = with_existing_names(settings, index.domains).model_copy(update={"target_type": index.target})
    layout, target = layout_of(index.modality), targets.find(index.target)
    modality: Any = _modality(index, settings) if layout.lazy or target.dense else None

    problems = _unreadable(index, modality)
    readable = index.take(~index.meta["name"].isin([each.where for each in problems if each.fatal]).to_numpy())
    problems += [problem for problem in index.problems if not problem.fatal] + audit(with_keys(readable))
    problems += _unknown_domains(index, settings)
    problems += layout.cautions(readable, settings) if len(readable) else ()

    labeled = readable.take(readable.has_label)
    classes: list[str] = []
    if len(labeled) and target.dense:
        trained = labeled.take(labeled.meta["domain"].isin(settings.labeled).to_numpy())
        classes = modality.find_classes(trained if len(trained) else labeled)
    elif len(labeled) and target.link != "identity":
        classes = target.names_in(labeled.meta["label"])
    return {
        "modality": layout.name,
        "target_type": target.name,
        "layout": index.layout,
        "labels": target.describe(labeled.meta["label"]) if len(labeled) else "none",
        "inputs": layout.describe(readable, settings) if len(readable) else {},
        "classes": classes,
        **_domains(index, target, classes),
        "problems": [asdict(problem) for problem in problems],
    }


def _modality(index: Index, settings: Settings) -> Any:
    from farshore import modalities
    from farshore.learners.resolve import choose_model

    kind = modalities.find(index.modality)
    return kind(choose_model(settings, kind, []))


def _unreadable(index: Index, modality: Any) -> list[Problem]:
    if modality is not None:
        from farshore.inference.screening import find_problems

        return find_problems(modality, index)
    fatal, names = {problem.where: problem for problem in index.problems if problem.fatal}, index.meta["name"]
    return [fatal[name] for name in names[names.isin(fatal)].unique()]


def _unknown_domains(index: Index, settings: Settings) -> list[Problem]:
    known, named = set(map(tidy, index.domains)), (*settings.labeled, *settings.unlabeled, *(settings.test or ()))
    return [
        Problem(name, "Training would stop at this role.", str(unknown("domain", name, index.domains)))
        for name in named
        if tidy(name) not in known
    ]


def _domains(index: Index, target: type[targets.Target], classes: list[str]) -> dict[str, dict[str, Any]]:
    domains, details = {}, {}
    for name, rows in index.meta.drop_duplicates(["domain", "name"]).groupby("domain", sort=False):
        labels = rows["label"][rows["label"] != ""]
        counts = labels.value_counts().to_dict() if target.has_classes and not target.dense else {}
        by_class = {label: int(counts[label]) for label in classes if label in counts}
        domains[name] = {"samples": len(rows), "labeled": len(labels), "classes": by_class}
        details[name] = {
            "labels": target.describe(labels) if len(labels) else "none",
            "shares": {label: count / len(labels) for label, count in by_class.items()},
            "splits": {split: int(count) for split, count in rows["split"].value_counts().items() if split},
        }
    return {"domains": domains, "domain_details": details}
