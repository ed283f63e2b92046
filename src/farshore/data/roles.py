"""Which samples train, validate, go unlabeled and test."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from shlex import quote

import numpy as np

from farshore import targets
from farshore.console import log
from farshore.data.domain_names import rejoin
from farshore.data.index import Index, Roles
from farshore.data.keys import with_keys
from farshore.data.limits import MAX_CLASSES
from farshore.data.validation import HOLD_OUT, hold_out, with_time_groups
from farshore.errors import UsageError, listing, unknown
from farshore.settings import Settings


def _is(index: Index, column: str, *values: str) -> np.ndarray:
    return index.meta[column].isin(values).to_numpy()


def _test_rows(index: Index, domain: str) -> np.ndarray:
    rows = _is(index, "domain", domain)
    labeled = rows & index.has_label
    for split in ("test", "validation") if targets.find(index.target).dense else ("test",):
        shipped = rows & _is(index, "split", split)
        if (shipped & labeled).any() or (shipped.any() and not labeled.any()):
            return shipped
    return rows


def test_samples(index: Index, domain: str) -> Index:
    """What a test role takes from a domain, with or without labels: its shipped test split, or else all of it."""
    return index.take(_test_rows(index, domain))


test_samples.__test__ = False  # type: ignore[attr-defined]  # pytest would collect it wherever it is imported.


def _known(names: Iterable[str], domains: Sequence[str]) -> tuple[str, ...]:
    spelled = {unicodedata.normalize("NFC", domain): domain for domain in domains}
    found = []
    for name in rejoin(tuple(names), domains):
        if (plain := unicodedata.normalize("NFC", name)) not in spelled:
            raise unknown("domain", name, domains)
        found.append(name if name in domains else spelled[plain])
    return tuple(dict.fromkeys(found))


def _domains(index: Index, settings: Settings) -> tuple[tuple[str, ...], ...]:
    """The labeled, unlabeled and test domains."""
    domains = index.domains
    with_labels = list(index.meta["domain"][index.has_label].unique())
    without_labels = set(index.meta["domain"][~index.has_label].unique())
    labeled, unlabeled, test = (
        _known(names, domains) for names in (settings.labeled, settings.unlabeled, settings.test or ())
    )
    how = "Add a masks folder" if targets.find(index.target).dense else "Add class folders or fill the label column"
    if not labeled:
        free = [domain for domain in domains if domain not in unlabeled + test or len(domains) == 1]
        labeled = tuple(domain for domain in free if domain in with_labels)
        if not labeled:
            raise UsageError(f"No domain with labels is left to train on ({index.layout}). {how}.")
        if len(free) > 1:
            raise UsageError(
                f"Say which domains to train on, as in --labeled {quote(labeled[0])}. The domains are: {listing(free)}."
            )
    for first, second, both in (
        ("--labeled", "--test", set(labeled) & set(test)),
        ("--unlabeled", "--test", set(unlabeled) & set(test)),
        ("--labeled", "--unlabeled", (set(labeled) & set(unlabeled)) - without_labels),
    ):
        if both:
            raise UsageError(f"The domain '{min(both)}' is in both {first} and {second}. Give it one role.")
    for flag, names in (("--labeled", labeled), ("--test", test)):
        for name in names:
            if name not in with_labels:
                raise UsageError(f"The domain '{name}' in {flag} has no labels. {how}, or give it to --unlabeled.")
    if settings.test is None:
        test = tuple(domain for domain in with_labels if domain not in labeled + unlabeled)
    if idle := [name for name in domains if name not in (*labeled, *unlabeled, *with_labels)]:
        log.info("Not used, for lack of labels: %s. --unlabeled would train on them.", listing(idle))
    return labeled, unlabeled, test


def _gather(index: Index, masks: Iterable[np.ndarray]) -> Index:
    return with_keys(index.take(np.concatenate([np.empty(0, int), *map(np.flatnonzero, masks)])))


def _labeled(index: Index, domains: Sequence[str], settings: Settings) -> tuple[Index, Index]:
    """The training and validation samples."""
    usable = index.has_label & ~_is(index, "split", "test")
    pool = _gather(index, (usable & _is(index, "domain", domain) for domain in domains))
    held = _is(pool, "split", "validation").copy()
    for domain in domains:
        if not (_is(pool, "domain", domain) & ~held).any():
            raise UsageError(f"The labeled domain '{domain}' has no labels in a train split. Add one, or use --test.")
    target = targets.find(index.target)
    classes = pool.meta["label"][~held].unique()
    if target.has_classes and not target.dense and len(classes) < 2:
        raise UsageError(
            f"Training needs at least two classes, and {listing(domains)} has only '{classes[0]}' ({index.layout}). "
            "Add samples of another class."
        )
    if target.has_classes and len(classes) > MAX_CLASSES:
        raise UsageError(f"{len(classes):,} classes are past the limit of {MAX_CLASSES:,}. Check --label-column.")
    unsplit = ~_is(pool, "domain", *pool.meta["domain"][held].unique())
    unseen = held & ~_is(pool, "label", *classes) if target.has_classes else np.zeros_like(held)
    if unseen.any():
        log.warning("Left out, as only validation has them: %s.", listing(pool.meta["label"][unseen].unique()))
    if unsplit.any():
        required = not (held & ~unseen).any()
        meta, share = with_time_groups(pool)[unsplit], settings.validation_fraction or HOLD_OUT
        held[unsplit] = hold_out(meta.assign(label=target.strata(meta["label"]).array), share, settings.seed, required)
    if not (held & ~unseen).any():
        raise UsageError("The shipped validation split has no class of the train split. Mend it or remove it.")
    return pool.take(~held), pool.take(held & ~unseen)


def _unlabeled(index: Index, domains: Sequence[str], labeled: Sequence[str]) -> Index:
    masks = []
    for domain in domains:
        rows = _is(index, "domain", domain)
        rows = rows & ~index.has_label if domain in labeled else rows
        shipped = (rows & _is(index, "split", "train")).any()
        masks.append(rows & _is(index, "split", "train", "") if shipped else rows)
    part = _gather(index, masks)
    places = part.meta["domain"].map({domain: place for place, domain in enumerate(domains)})
    order = part.meta[["key"]].assign(place=places).reset_index(drop=True).sort_values(["place", "key"]).index
    part = part.take(order.to_numpy())
    meta = part.meta.assign(name="", label="", group="", split="").reset_index(drop=True)
    inputs = part.inputs.assign(mask="") if targets.find(index.target).dense else part.inputs
    return replace(part, meta=meta, inputs=inputs.reset_index(drop=True), problems=())


def assign_roles(index: Index, settings: Settings) -> Roles:
    """Divide the samples among the roles that `settings` gives their domains."""
    labeled, unlabeled, test = _domains(index, settings)
    for domain in labeled:
        blank = int((_is(index, "domain", domain) & ~index.has_label).sum())
        if blank and domain not in unlabeled:
            log.info("Left out %d samples of '%s' that have no label; --unlabeled would use them.", blank, domain)
    train, validation = _labeled(index, labeled, settings)
    scored = _gather(index, (_test_rows(index, domain) & index.has_label for domain in test))
    return Roles(train, validation, _unlabeled(index, unlabeled, labeled), scored, labeled, unlabeled, test)
