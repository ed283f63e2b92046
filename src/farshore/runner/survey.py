"""What `farshore check` finds."""

from dataclasses import asdict
from typing import Any

from farshore import modalities
from farshore.data.audit import audit
from farshore.data.keys import with_keys
from farshore.inference.screening import find_problems
from farshore.runner.resolve import check_early, choose_model
from farshore.runner.workspace import Workspace
from farshore.settings import Settings


def survey(data: Any, settings: Settings) -> dict[str, Any]:
    """The classes of each domain and all problems, in one pass and without loading a model."""
    check_early(settings)
    index = Workspace.read(data, settings).index
    kind = modalities.find(index.modality)
    modality = kind(choose_model(settings, kind, []))
    problems = find_problems(modality, index)
    readable = index.take(~index.meta["name"].isin([each.where for each in problems if each.fatal]).to_numpy())
    problems += [problem for problem in index.problems if not problem.fatal] + audit(with_keys(readable))
    classes = modality.find_classes(readable.take(readable.has_label)) if readable.has_label.any() else []
    domains = {}
    for name, rows in index.meta.drop_duplicates(["domain", "name"]).groupby("domain", sort=False):
        counts = rows["label"].value_counts().drop("", errors="ignore")
        by_class = (
            {label: int(counts[label]) for label in classes if label in counts} if "one-label" in kind.traits else {}
        )
        domains[name] = {"samples": len(rows), "labeled": int(counts.sum()), "classes": by_class}
    found = [asdict(problem) for problem in problems]
    return {"modality": kind.name, "layout": index.layout, "classes": classes, "domains": domains, "problems": found}
