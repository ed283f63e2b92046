"""What public benchmarks ship beside class folders: split lists."""

import re
from dataclasses import replace
from pathlib import Path

from farshore.data.encoding import read_text
from farshore.data.index import Index, Problem
from farshore.data.limits import MAX_CLOUD_BYTES
from farshore.data.parts import SPLITS, join
from farshore.data.registry import layout_of
from farshore.errors import UsageError, listing
from farshore.settings import Settings
from farshore.spelling import fold

SPLIT_LIST = re.compile(rf"(?:(.+)[-_])?({'|'.join(SPLITS)})(?:_kfold|_list|_split)?\.txt", re.IGNORECASE)


def list_entries(path: Path, encoding: str | None = None) -> list[str]:
    """The paths of a list. The number after each is dropped: the folder names the class."""
    lines = (line.strip() for line in read_text(path, MAX_CLOUD_BYTES, encoding).splitlines())
    return [re.sub(r"\s+-?\d+$", "", line).replace("\\", "/").removeprefix("./") for line in lines if line]


def _listed_rows(path: Path, rows: dict[str, int], encoding: str | None) -> tuple[list[int], list[str]]:
    """The rows that a list names, and its entries that are no sample."""
    found, missing = [], []
    for entry in dict.fromkeys(list_entries(path, encoding)):
        parts = entry.split("/")
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        row = next((rows[tail] for tail in tails if tail in rows), None)
        if row is None:
            missing.append(entry)
        else:
            found.append(row)
    if not found:
        raise UsageError(f"No file listed in {path} is in the data ({listing(missing, 2)}). Check --splits and DATA.")
    return found, missing


def _split_domain(part: Index, lists: dict[str, Path], settings: Settings) -> list[Index]:
    domain, classes = part.domains[0], set(part.meta["label"].unique())
    rows = {name.removeprefix(f"{domain}/"): row for row, name in enumerate(part.meta["name"])}
    listed = {
        split: _listed_rows(lists[split], rows, settings.encoding)
        for split in ("train", "validation", "test")
        if split in lists
    }
    sets = {split: {*found, *missing} for split, (found, missing) in listed.items()}
    if sets.get("test") == sets.get("train", set()) | sets.get("validation", set()):
        del listed["test"]
    parts = []
    for split, (found, missing) in listed.items():
        chosen = part.take(found)
        parts.append(replace(chosen, meta=chosen.meta.assign(split=split)))
        if missing:
            what, fix = f"{lists[split].name} lists it, but it is not there.", "Restore it, or remove its line."
            problems = [Problem(entry, what, fix, fatal=True) for entry in missing]
            labels = [name if (name := Path(entry).parent.name) in classes else "" for entry in missing]
            layout = layout_of(part.modality)
            inputs, _ = layout.from_files([""] * len(missing), missing, settings)
            parts.append(layout.build(inputs, "", problems, name=missing, domain=domain, label=labels, split=split))
    if left := len(part) - len({row for found, _ in listed.values() for row in found}):
        note = Problem(domain, f"{left:,} files are in no split list.", "List them to use them.")
        parts[0] = replace(parts[0], problems=(note,))
    return parts


def apply_lists(index: Index, folder: Path, settings: Settings) -> Index:
    """Take each domain's splits from `<domain>_<split>.txt`. A test list of the whole domain adds no rows."""
    if not layout_of(index.modality).sample_per_file:
        raise UsageError("--splits lists files. Give a table a column 'split', or name its files train and test.")
    if not folder.is_dir():
        raise UsageError(f"--splits {folder} is not a folder. Give the folder that holds the split lists.")
    lists: dict[str, dict[str, Path]] = {}
    for path in sorted(folder.iterdir()):
        if not path.name.startswith(".") and (match := SPLIT_LIST.fullmatch(path.name)):
            lists.setdefault(fold(match[1] or index.domains[0]), {})[SPLITS[match[2].lower()]] = path
    if not any(fold(domain) in lists for domain in index.domains):
        raise UsageError(f"{folder} has no list for any domain. Name them like {index.domains[0]}_train.txt.")
    parts = []
    for domain in index.domains:
        part = replace(index.of(domain), problems=())
        parts += _split_domain(part, lists[fold(domain)], settings) if fold(domain) in lists else [part]
    split, domains = join(parts), set(map(fold, index.domains))
    if idle := [path.name for domain in lists if domain not in domains for path in lists[domain].values()]:
        what = f"These lists name no domain of the data, and were not read: {listing(idle)}."
        note = Problem(str(folder), what, f"If that is a slip, name them like {index.domains[0]}_train.txt.")
        split = replace(split, problems=(*split.problems, note))
    layout = f"{index.layout}, split by the lists in {folder}"
    return replace(split, layout=layout, problems=index.problems + split.problems)
