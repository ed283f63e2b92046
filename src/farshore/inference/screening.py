"""Unreadable samples are all named before work starts, or left out on request."""

from collections.abc import Iterable

from farshore.console import log
from farshore.data.index import Index, Problem
from farshore.errors import UsageError
from farshore.modalities.base import Modality

_NAMED = 200


def find_problems(modality: Modality, index: Index, trying: bool = True) -> list[Problem]:
    """What the reader found in these samples, and what `trying` the others finds."""
    names = index.meta["name"]
    fatal = {problem.where: problem for problem in index.problems if problem.fatal}
    lost = names.isin(fatal).to_numpy()
    found = [fatal[name] for name in names[lost].unique()]
    if not (trying or found):
        return []
    return found + modality.check(index.take(~lost & ~names.duplicated().to_numpy()))


def screen(index: Index, problems: Iterable[Problem], skip_bad: bool) -> tuple[Index, list[Problem]]:
    """The index without its unreadable samples, and those."""
    bad = []
    for problem in problems:
        if problem.fatal:
            bad.append(problem)
        else:
            warn(problem)
    if not bad:
        return index, bad
    lines = "".join(f"\n  {problem.where}: {problem.what} {problem.fix}" for problem in bad[:_NAMED])
    if len(bad) > _NAMED:
        lines += f"\n  and {len(bad) - _NAMED:,} more, which `farshore check` lists"
    if not skip_bad:
        raise UsageError(f"{len(bad):,} of the samples cannot be read:{lines}\nMend them, or add --skip-bad.")
    log.warning("Going on without %d unreadable samples:%s", len(bad), lines)
    return index.take(~index.meta["name"].isin([problem.where for problem in bad]).to_numpy()), bad


def warn(problem: Problem) -> None:
    log.warning("%s: %s %s", problem.where, problem.what, problem.fix)
