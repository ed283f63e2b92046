"""What can be said of a site without labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from farshore.adapters.summary import deviation
from farshore.data.index import Index
from farshore.predictors import Predictor
from farshore.sites import causes
from farshore.sites.causes import Cause
from farshore.sites.column_changes import TableChanges, table_changes
from farshore.sites.columns import HasColumns
from farshore.sites.observations import Observations, observe
from farshore.sites.reference import DomainSummary, ReferenceSummary, distance
from farshore.sites.rule import RULE, Loss, Rule
from farshore.sites.scale import Scale
from farshore.sites.signals import Signals, signals, signals_from_averages, unfamiliar_by_moments

_FEWEST_SAMPLES, _FEWEST_MASKS = 10, 3
_GROUPS, _GROUP_SIZE = 9, 5


@dataclass(frozen=True)
class Assessment:
    signals: Signals
    causes: list[Cause]
    """The gravest first."""
    table: TableChanges
    samples: int
    domain: DomainSummary | None
    """The one that the site is most like."""
    outputs: Observations

    def loss(self, scale: Scale, rule: Rule = RULE) -> Loss:
        """The rule's, and what faults of the inputs add to it."""
        found = rule.loss(self.signals, scale, self.samples)
        if not (faults := [cause for cause in self.causes if cause.at_stake]):
            return found
        sure = max((scale.cost(cause.at_stake) for cause in faults if cause.sure), default=0.0)
        at_stake = scale.cost(max(self.table.growth, *(cause.at_stake for cause in faults)))
        expected = max(found.expected, sure)
        least, most = (
            max(found.least, sure / 2 - (found.expected - found.least)),
            at_stake + found.most - found.expected,
        )
        return Loss(expected, least, max(found.most, most), warns=True)


def unfamiliar(reference: ReferenceSummary | None, averages: dict[str, Any], site: Observations) -> Tensor:
    return reference.unfamiliar(site) if reference else unfamiliar_by_moments(averages["features"], site.features[0])


def assess(
    model: Predictor,
    reference: ReferenceSummary | None,
    averages: dict[str, Any],
    scale: Scale,
    index: Index,
    site: Observations,
) -> Assessment:
    """`site` is what the model makes of `index`. A run without a `reference` has only the `averages` of its data."""
    target, domain, table = model.target, reference.most_like(site) if reference else None, TableChanges()
    if domain and len(index) >= _FEWEST_SAMPLES:
        table = table_changes(model, domain.columns, index, scale)
    if table.harmless_undone is not None:  # They would make every row look unfamiliar.
        site = observe(model, table.harmless_undone, "Reading the rows again")
    ranks, faults, signs = unfamiliar(reference, averages, site), list(causes.column_causes(table)), []
    if domain:
        summary, known = domain.features, len(domain.distances)
        farther = float(distance(summary, site.features).mean() - domain.distances.mean())
        found = signals(target, summary, domain.levels, site, farther, scale.error_unit)
        variety = deviation(summary.join(site.features)) / max(float(summary.variance.sum()) ** 0.5, 1e-12)
        if len(domain.validation):
            signs += causes.changed_answers(target, domain.validation, site, scale)
        signs += causes.contradicted(domain.levels.get("contradiction", 0), found.get("contradiction", 0), scale)
    else:
        found, known = signals_from_averages(averages, site), averages["features"]["samples"]
        variety = deviation(site.features[0]) / (sum(averages["features"]["variance"]) ** 0.5 or 1)
    if len(index) < (_FEWEST_MASKS if target.dense else _FEWEST_SAMPLES):
        too_few = Cause(f"The site has too few samples to be judged without labels: {len(index)}.", at_stake=1.0)
        return Assessment(dict.fromkeys(found, 0.0), [too_few], table, len(index), domain, site)
    has_rows, apart = isinstance(model.modality, HasColumns), list(causes.unfamiliar_samples(ranks, known, index))
    faults += causes.all_alike(variety, ranks, site, index, has_rows)
    faults += (
        [] if domain and domain.columns else [Cause(text, at_stake=1.0) for text in _common_warnings(model, index)]
    )
    # Rows of another kind change their columns too, but not as a fault of a whole column does.
    of_whole_column = any(each.matters and each.whole and each.kind != "unrelated" for each in table.changes)
    ordered = [*faults, *apart, *signs] if of_whole_column else [*apart, *faults, *signs]
    ordered.sort(key=lambda cause: not cause.at_stake)
    if has_rows:  # They make no picture.
        picture = causes.Values("how unusual a row is, from 0 to 100", np.arange(101), 100 * ranks.numpy())
        ordered = [replace(each, picture=picture) if isinstance(each.picture, Index) else each for each in ordered]
    return Assessment(found, ordered, table, len(index), domain, site)


def _common_warnings(model: Predictor, index: Index) -> list[str]:
    """The warnings about these inputs, if most small groups of them draw one: a few odd samples spoil no site."""
    if not (found := model.warnings(index)):
        return []
    rows = np.random.default_rng(0).permutation(len(index))[: _GROUPS * _GROUP_SIZE]
    groups = np.array_split(rows, max(len(rows) // _GROUP_SIZE, 1))
    return found if 2 * sum(bool(model.warnings(index.take(group))) for group in groups) > len(groups) else []
