"""What would make a score misleading or a model weak, though every sample can be read."""

from collections.abc import Iterator
from difflib import get_close_matches
from shlex import quote

from farshore import targets
from farshore.data.columns import MISSING, NO_NUMBER
from farshore.data.index import Index, Problem
from farshore.data.keys import with_keys
from farshore.data.registry import layout_of
from farshore.errors import listing

TINY_CLASS = 5
_PERHAPS_MISSING = (*NO_NUMBER, "unlabeled", "unlabelled", "undefined")


def _repeats(index: Index) -> Iterator[Problem]:
    meta = with_keys(index).meta
    meta = meta[meta["key"].duplicated(keep=False).to_numpy()]
    once = meta.drop_duplicates(["key", "domain"])
    later = once[once["key"].duplicated().to_numpy()]
    pairs = later.merge(once.drop_duplicates("key"), on="key", suffixes=("", "_first"))
    for (first, second), rows in pairs.groupby(["domain_first", "domain"], sort=False):
        examples = listing((f"{a} = {b}" for a, b in zip(rows["name_first"][:3], rows["name"][:3], strict=True)), 3)
        yield Problem(
            rows["name"].iloc[0],
            f"Identical samples in '{first}' and '{second}': {len(rows):,}, such as {examples}. "
            "This leak flatters the score of one if the other is trained on.",
            "Remove them from one of the domains.",
        )
    splits = meta.assign(split=meta["split"].replace("", "train"))
    for domain, rows in splits.groupby("domain"):
        for seen, held in (("train", "validation"), ("train", "test"), ("validation", "test")):
            originals = rows[rows["split"] == seen].drop_duplicates("key")
            copies = rows[rows["split"] == held].merge(originals, on="key", suffixes=("", "_first"))
            if len(copies):
                examples = listing((copies["name"] + " = " + copies["name_first"])[:3], 3)
                what = f"{len(copies):,} {held} samples are identical to samples of the {seen} split: {examples}."
                yield Problem(
                    str(domain), f"{what} This leak flatters the {held} score.", "Remove them from one split."
                )
    if not layout_of(index.modality).equal_by_chance:
        labeled = meta[meta["label"] != ""].drop_duplicates(["key", "domain", "label"])
        torn = labeled[labeled.duplicated(["key", "domain"], keep=False)].sort_values("key", kind="stable")
        if len(torn):
            what = f"{len(torn):,} samples are identical but for their labels: {listing(torn['name'], 4)}."
            yield Problem(torn["name"].iloc[0], what, "Keep the right label.")


def _near(name: str, others: list[str]) -> str | None:
    inside = [other for other in others if min(len(name), len(other)) > 2 and (name in other or other in name)]
    return next(iter(inside or get_close_matches(name, others, n=1, cutoff=0.75)), None)


def _classes(index: Index) -> Iterator[Problem]:
    counts = index.meta[index.has_label].groupby(["domain", "label"], sort=False).size()
    everywhere = set(counts.index.get_level_values("label"))
    for name in sorted(name for name in everywhere if name in MISSING or name.lower() in _PERHAPS_MISSING):
        what = f"A class is named like a missing value, and has {counts.xs(name, level='label').sum():,} samples."
        yield Problem(name, what, "If they have no label, leave it empty; in a table, --missing COLUMN=VALUE does so.")
    spread = counts.groupby("label").size()
    common = set(spread.index[spread == counts.index.get_level_values("domain").nunique()])
    for domain, own in counts.groupby("domain", sort=False):
        own = own.droplevel("domain")
        if absent := sorted(everywhere - set(own.index)):
            rare = [name for name in own.index if name not in common]
            pairs = [(near, name) for name in absent[:20] if (near := _near(name, rare))]
            hint = " ".join(f"--rename {quote(f'{old}={new}')}" for old, new in pairs[:3])
            fix = f"If they are one class, join them: {hint}" if hint else "--classes shared keeps the common ones."
            yield Problem(str(domain), f"It lacks classes that other domains have: {listing(absent)}.", fix)
        if len(tiny := own[own < TINY_CLASS]):
            named = listing(f"{name} ({count})" for name, count in tiny.items())
            what = f"Classes with fewer than {TINY_CLASS} samples, whose scores will be rough: {named}."
            yield Problem(str(domain), what, "Add samples, or join classes with --rename OLD=NEW.")


def audit(index: Index) -> list[Problem]:
    """Leaks, differences between the domains' classes, and the data type's own findings. None of them is fatal."""
    target = targets.find(index.target)
    classes = _classes(index) if target.has_classes and not target.dense else ()
    return [*_repeats(index), *classes, *layout_of(index.modality).findings(index)]
