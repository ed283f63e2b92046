"""Which labels belong to which site, and how far they are a random draw from it."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from farshore.console import log
from farshore.data.index import Index
from farshore.errors import UsageError, listing
from farshore.predictors import Predictor
from farshore.settings import Settings
from farshore.sites import drawing
from farshore.sites.drawing import with_meta
from farshore.sites.labels import LabelFile, places_by_content, positions, with_labels


@dataclass(frozen=True)
class SiteLabels:
    samples: Index
    """All of the site's samples but those that the model has learned from, in the order of drawing. Beside `label`,
    `meta` has `in_turn`, which is true for the samples that were put before the labeller."""
    random: bool
    """Whether the labels were picked for measuring. If not, they give no guarantee."""
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return int(self.samples.has_label.sum())

    def take(self, rows: np.ndarray) -> "SiteLabels":
        """A part of the site, such as a period, by a boolean for each of `samples`. It keeps the guarantee."""
        return replace(self, samples=self.samples.take(rows))


def labels_by_site(
    file: LabelFile, model: Predictor, settings: Settings, data: Index, learned: Collection[str] = ()
) -> dict[str, SiteLabels]:
    """For each domain of `data` that has usable labels. `data` holds whole sites, without their unreadable samples.

    `learned` are the keys of samples whose labels the model has learned from.
    """
    data = drawing.with_content(model, data)
    spent = drawing.is_learned(data, learned)
    pools = {name: np.flatnonzero((data.meta["domain"] == name).to_numpy() & ~spent) for name in data.domains}
    pools[""] = np.flatnonzero(~spent)  # `suggest` may have drawn from all domains as one.
    ids = {name: drawing.site_id(data.take(pool)) for name, pool in pools.items()}
    places = _places(file, model, settings, data, {ids[name]: pool for name, pool in reversed(pools.items())})
    if (places < 0).all():
        raise UsageError(
            f"No input in {file.where} is a sample of {listing(data.domains)}. They are of another site, or were "
            "changed after `farshore suggest`. Check --labels."
        )
    if (places < 0).any():
        log.warning("%d labels in %s belong to none of the sites, and are not used.", sum(places < 0), file.where)
    rows = file.rows[places >= 0].set_axis(places[places >= 0])
    rows = rows[~rows.index.duplicated()]
    if known := int(spent[rows.index].sum()):
        log.warning("The model has learned from %d of these labels, so they cannot measure it.", known)
    rows = rows.reindex(range(len(data)), fill_value="")
    drawn_from = rows["site"].where(rows["purpose"] == "measuring", "")
    data = with_labels(model, with_meta(data, drawn_from=drawn_from.array), rows["label"])
    if file.predicted and _all_as_predicted(model, data.take(data.has_label)):
        log.warning("All labels in %s equal the model's answers, and are not used.", file.where)
        return {}
    together = drawing.in_drawing_order(model, data.take(pools[""])) if _drawn_together(drawn_from, ids) else None
    found = {}
    for name in data.take(data.has_label & ~spent).domains:
        if together is None:
            found[name] = _in_turn(drawing.in_drawing_order(model, data.take(pools[name])), ids[name], file)
        else:
            found[name] = _in_turn(together.of(name), ids[""], file)
    return found


def _drawn_together(drawn_from: pd.Series, ids: dict[str, str]) -> bool:
    return list(ids.values()).count(ids[""]) == 1 and bool((drawn_from == ids[""]).any())


def _places(
    file: LabelFile, model: Predictor, settings: Settings, data: Index, pools: dict[str, np.ndarray]
) -> np.ndarray:
    """Of each row in `data`, or -1. A sample that is in several sites belongs to the one that it was drawn from."""
    places, ids = np.full(len(file.rows), -1), file.rows["sample"].copy()
    if (ids == "").any():
        for index, rows, found in file.by_input(file.rows[ids == ""], model, settings, data):
            if (found >= 0).any():
                index, numbers = index.take(found[found >= 0]), rows.index[found >= 0]
                places[numbers] = positions(data.meta["address"], index.meta["address"])
                ids[numbers] = drawing.sample_ids(drawing.with_content(model, index)).to_numpy()
    for site, wanted in ids[places < 0].groupby(file.rows["site"]):
        pool = pools.get(str(site), np.arange(len(data)))
        places[wanted.index] = np.append(pool, -1)[places_by_content(data.take(pool), wanted)]
    return places


def _all_as_predicted(model: Predictor, labeled: Index) -> bool:
    given = model.target.encode(labeled.meta["label"])
    answers = drawing.with_answers(model, labeled).meta["answer"]
    written = answers.map(lambda each: ";".join(each) or "none" if isinstance(each, list) else str(each))
    return bool(np.allclose(given, model.target.encode(written.astype("str")), atol=1e-4))


def _in_turn(samples: Index, site_id: str, file: LabelFile) -> SiteLabels:
    """The labeller is taken to have come as far as at least half of the samples have a label."""
    labeled, drawn_from = samples.has_label, samples.meta["drawn_from"]
    reached = np.flatnonzero(labeled & (2 * labeled.cumsum() > np.arange(len(samples))))
    in_turn = np.arange(len(samples)) <= reached.max(initial=-1)
    counted, notes = labeled & (in_turn | (drawn_from != "").to_numpy()), []
    if file.predicted or ((drawn_from == "").all() and 2 * counted.sum() < labeled.sum()):
        note = (
            "These labels were not picked by `suggest --for measuring`. Only such a random choice gives a "
            "valid interval, so this one may be off, and it cannot show that the model holds."
        )
        log.warning("%s: %s", file.where, note)
        return SiteLabels(with_meta(samples, in_turn=False), False, (note,))
    if len(other := drawn_from[~drawn_from.isin(("", site_id))]) and not labeled.all():
        then = int(other.iloc[0][1:].partition("-")[0])
        notes.append(
            f"{len(other):,} labels were drawn from other samples than this site's: {then:,} then, and "
            f"{len(samples):,} here. They say little about the rest. Audit the site as it was, or draw again with "
            "`suggest --for measuring`."
        )
    elif skipped := int((~labeled)[: np.flatnonzero(counted).max() + 1].sum()):
        notes.append(
            f"{skipped:,} samples were skipped. They may be the hard ones, so each counts against either verdict. "
            "Label them to narrow the range."
        )
    if left_out := int((labeled & ~counted).sum()):
        notes.append(f"{left_out:,} labels that were not picked for measuring are left out.")
    for note in notes:
        log.warning("%s: %s", file.where, note)
    labels = samples.meta["label"].where(counted, "")
    return SiteLabels(with_meta(samples, label=labels.array, in_turn=in_turn), True, tuple(notes))
