"""The columns of a study's table: which domains are labeled, unlabeled and tested in each."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from farshore.data.domain_names import rejoin
from farshore.data.index import Index
from farshore.errors import UsageError, listing, unknown
from farshore.settings import Settings

PROTOCOLS = ("single-source", "single-labeled", "leave-one-out")
CUSTOM = "custom"
"""The protocol of a study that only lists its tasks."""
Domains = tuple[str, ...]


@dataclass(frozen=True)
class Task:
    labeled: Domains
    test: Domains
    unlabeled: Domains = ()
    name: str = ""


@dataclass(frozen=True)
class DomainAliases:
    """Finds the data's name for a recipe's domain: `real` is `Real World`, and `voc` is `VOC2007`."""

    domains: Sequence[str]
    spellings: Mapping[str, Sequence[str]]

    def find(self, name: str) -> str | None:
        wanted = [_plain(each) for each in (name, *self.spellings.get(name, ()))]
        same = [domain for domain in self.domains if _plain(domain) in wanted]
        longer = [domain for domain in self.domains if _plain(domain).startswith(tuple(filter(None, wanted)))]
        found = [name] if name in self.domains else same or longer
        return found[0] if len(found) == 1 else None

    def all(self, names: Sequence[str], loosely: bool = False) -> Domains:
        """Users' own flags must be exact, as in `train`."""
        exact = {unicodedata.normalize("NFC", domain): domain for domain in self.domains}
        found = []
        for name in rejoin(names, self.domains):
            if (domain := self.find(name) if loosely else exact.get(unicodedata.normalize("NFC", name))) is None:
                raise unknown("domain", name, self.domains)
            found.append(domain)
        return tuple(dict.fromkeys(found))


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def make_tasks(
    protocol: str, listed: Sequence[str], settings: Settings, index: Index, aliases: DomainAliases
) -> list[Task]:
    """The protocol's tasks, or the `listed` ones, narrowed by the roles in `settings`."""
    labeled, test, unlabeled = map(aliases.all, (settings.labeled, settings.test or (), settings.unlabeled))
    with_labels = list(index.meta["domain"][index.has_label].unique())
    pool = tuple(domain for domain in with_labels if domain not in unlabeled)
    sources, targets = labeled or pool, test or pool
    if listed:
        tasks = [_narrow(_read(text, aliases), labeled, test) for text in listed]
    elif protocol == "single-source":
        tasks = [Task((source,), _without(targets, source)) for source in sources]
    elif protocol == "single-labeled":
        tasks = [Task((source,), (target,)) for source in sources for target in _without(targets, source)]
    else:
        tasks = [Task(_without(sources, target), (target,)) for target in targets]
    if not (tasks := [task for task in dict.fromkeys(tasks) if task.labeled and task.test]):
        raise UsageError(
            f"No task is left: each needs a labeled domain and another to test on. The domains with labels are: "
            f"{listing(with_labels) or 'none'}. Check --labeled, --test and --unlabeled, or use `farshore train`."
        )
    for number, task in enumerate(tasks):
        rest = _without(index.domains, *task.labeled, *task.test) if protocol == "single-labeled" else ()
        tasks[number] = replace(task, unlabeled=task.unlabeled or unlabeled or rest)
    if protocol == "single-labeled" and not all(task.unlabeled for task in tasks):
        raise UsageError(
            f"--protocol single-labeled needs three domains, and the data has {listing(index.domains)}. "
            "Add one with --domain NAME=PATH, or use --protocol single-source."
        )
    return _named(list(dict.fromkeys(tasks)), protocol)


def _without(domains: Sequence[str], *dropped: str) -> Domains:
    return tuple(domain for domain in domains if domain not in dropped)


def _read(text: str, aliases: DomainAliases) -> Task:
    roles = [[name.strip() for name in part.split(",") if name.strip()] for part in text.split(":")]
    if len(roles) not in (2, 3) or not all(roles):
        raise UsageError(f"A task is LABELED:TEST or LABELED:TEST:UNLABELED, as in photo:sketch, not '{text}'.")
    labeled, test, *unlabeled = (aliases.all(names, loosely=True) for names in roles)
    return Task(labeled, test, unlabeled[0] if unlabeled else ())


def _narrow(task: Task, labeled: Domains, test: Domains) -> Task:
    return replace(
        task,
        labeled=tuple(domain for domain in task.labeled if domain in (labeled or task.labeled)),
        test=tuple(domain for domain in task.test if domain in (test or task.test)),
    )


def _named(tasks: list[Task], protocol: str) -> list[Task]:
    """As in the papers, a column names the source, the target or the pair; more only where that is ambiguous."""
    short = {"single-source": "{0}", "leave-one-out": "{1}"}.get(protocol, "{0}>{1}")
    for form in (short, "{0}>{1}", "{0}>{1} with {2}"):
        names = [form.format(*map("+".join, (task.labeled, task.test, task.unlabeled))) for task in tasks]
        if len(set(names)) == len(names):
            return [replace(task, name=name) for task, name in zip(tasks, names, strict=True)]
    raise UsageError(f"Two tasks have the same name: {listing(names)}. Take `+` and `>` out of the domains' names.")
