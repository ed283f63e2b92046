"""What can be said of a site without labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from farshore.adapters import Site
from farshore.adapters.auto import estimate_mix, has_moved
from farshore.adapters.summary import deviation
from farshore.data.index import Index
from farshore.predictors import Outputs, Predictor
from farshore.sites import causes
from farshore.sites.adaptation import home_of
from farshore.sites.causes import Cause
from farshore.sites.column_changes import TableChanges, table_changes
from farshore.sites.columns import HasColumns
from farshore.sites.observations import ModelOutputs, observe, of_outputs
from farshore.sites.reference import DomainSummary, ReferenceSummary
from farshore.sites.rule import Signs
from farshore.sites.scale import Scale
from farshore.sites.signals import Signals, levels, unfamiliar_by_moments, unfamiliarity, unmended_error
from farshore.targets.classes import ACCURACY

_FEWEST_SAMPLES, _FEWEST_MASKS = 10, 3
_GROUPS, _GROUP_SIZE = 9, 5


@dataclass(frozen=True)
class Assessment:
    signs: Signs
    causes: list[Cause]
    """The gravest first."""
    table: TableChanges
    unfamiliar: float
    mix: Tensor
    """(K,): of the true classes, as far as that can be estimated; else as `Target.mix` gives it."""
    mended: bool
    """Whether the site is most like one that `update` has learned."""


@dataclass(frozen=True)
class Assessor:
    model: Predictor
    reference: ReferenceSummary | None
    averages: dict[str, Any]
    """Of the validation data. A run without a `reference` has only these."""

    def ranks(self, samples: ModelOutputs) -> Tensor:
        """For each sample, the share of the known ones that look more familiar."""
        if self.reference:
            return self.reference.unfamiliar(samples)
        return unfamiliar_by_moments(self.averages["features"], samples.features[0])

    def assess(self, index: Index, scale: Scale, title: str, read: Outputs | None = None) -> Assessment:
        """`read` are the model's outputs for `index`, if they are at hand."""
        target, reference, table = self.model.target, self.reference, TableChanges()
        too_few = len(index) < (_FEWEST_MASKS if target.dense else _FEWEST_SAMPLES)
        site, outputs = self._read(index, title, read)
        ranks, domain = self.ranks(outputs), reference.most_like(outputs) if reference else None
        unfamiliar, mended = float(ranks.mean()), reference is not None and domain is not reference.home
        if domain and not too_few:
            table = table_changes(self.model, domain.columns, index, scale)
        if table.harmless_undone is not None:  # They would make every row look unfamiliar.
            site, outputs = self._read(table.harmless_undone, title)
            ranks = self.ranks(outputs)
        found = self._signals(site if not too_few else None, outputs, domain, scale) | unfamiliarity(ranks)
        mix, by_mix = target.mix(outputs.answers), 0.0
        if reference and site and target.has_classes and not (too_few or mended):
            mix = estimate_mix(site).double()
            by_mix = growth_by_mix(reference.home, mix) if scale.metric is ACCURACY else 0.0
        if too_few:
            listed = [Cause(f"There are too few samples to judge by without labels: {len(index)}.", at_stake=1.0)]
        else:
            listed = self._faults(index, outputs, ranks, domain, table)
            listed += causes.changed_answers(target, domain.validation, outputs, scale) if domain and not mended else ()
            listed += causes.second_opinions(found, reference.home.levels, scale) if reference else ()
        at_stake = max((cause.at_stake for cause in listed), default=0.0)
        sure = max((cause.at_stake for cause in listed if cause.sure), default=0.0)
        signs = Signs(found, len(index), by_mix, at_stake and max(at_stake, table.growth), sure, too_few)
        if domain and mended:
            error = float(domain.validation.errors.nanmean().nan_to_num()) / scale.error_unit
            signs = replace(signs, cross_validated=max(error - scale.error, 0.0))
        return Assessment(signs, listed, table, unfamiliar, mix, mended)

    def _read(self, index: Index, title: str, read: Outputs | None = None) -> tuple[Site | None, ModelOutputs]:
        """Masks are too large to hold at once, and no adapter has an opinion on them."""
        model = self.model
        if model.target.dense:
            return None, observe(model, index, title)
        site = Site(model, index, home_of(self.reference, model.target), read=read or model.read(index, title))
        return site, of_outputs(model, site.outputs)

    def _signals(self, site: Site | None, outputs: ModelOutputs, domain: DomainSummary | None, scale: Scale) -> Signals:
        if not (domain and self.reference):
            found = {"unmended_error": 0.0}
            if "confidence" in self.averages:
                found["doubt"] = self.averages["confidence"] - float(outputs.confidence.mean())
            return found
        home = self.reference.home
        usual = {name: max(level, domain.levels.get(name, level)) for name, level in home.levels.items()}
        found = levels(self.model.target, domain.features, outputs)
        found = {name: level - usual[name] for name, level in found.items() if name in usual}
        if "adapted_disagreement" in found and not (site and has_moved(site)):
            found["adapted_disagreement"] = 0.0  # Pseudo-labels even out the classes, and so misread another mix.
        found["unmended_error"] = unmended_error(domain.validation.errors, home.validation.errors)
        return {name: value / scale.error_unit for name, value in found.items()}

    def _faults(
        self, index: Index, outputs: ModelOutputs, ranks: Tensor, domain: DomainSummary | None, table: TableChanges
    ) -> list[Cause]:
        """What is wrong or unusual about the inputs, the gravest first."""
        if domain:
            known, usual_variance = len(domain.distances), float(domain.features.variance.sum())
            spread = deviation(domain.features.join(outputs.features))
        else:
            known, usual_variance = self.averages["features"]["samples"], sum(self.averages["features"]["variance"])
            spread = deviation(outputs.features[0])
        has_rows, apart = isinstance(self.model.modality, HasColumns), causes.unfamiliar_samples(ranks, known, index)
        found = [
            *causes.column_causes(table),
            *causes.all_alike(spread / (usual_variance**0.5 or 1), ranks, outputs, index, has_rows),
        ]
        if not (domain and domain.columns):
            found += [Cause(text, at_stake=1.0) for text in _common_warnings(self.model, index)]
        # Rows of another kind change their columns too, but not as a fault of a whole column does.
        of_whole_column = any(
            each.matters and each.whole and each.kind != "unrelated" and not each.is_ordinary for each in table.changes
        )
        found = sorted([*found, *apart] if of_whole_column else [*apart, *found], key=lambda cause: not cause.at_stake)
        if not has_rows:
            return found
        unusual = float((ranks >= 0.9).double().mean())
        picture = causes.Shares("rows that are very unusual, %", [""], [0.1], [unusual])
        return [replace(each, picture=picture) if isinstance(each.picture, Index) else each for each in found]


def growth_by_mix(home: DomainSummary, mix: Tensor) -> float:
    """Of the share of wrong answers, if each class is as hard as at home. One with few samples is taken as average."""
    known = home.targets >= 0
    classes, errors = home.targets[known], home.validation.errors[known].nan_to_num()
    counts = classes.bincount(minlength=len(mix))
    by_class = (classes.bincount(errors, len(mix)) + errors.mean()) / (counts + 1)
    return float(((mix - counts / counts.sum()) @ by_class).nan_to_num())


def _common_warnings(model: Predictor, index: Index) -> list[str]:
    """The warnings about these inputs, if most small groups of them draw one: a few odd samples spoil no site."""
    if not (found := model.warnings(index)):
        return []
    rows = np.random.default_rng(0).permutation(len(index))[: _GROUPS * _GROUP_SIZE]
    groups = np.array_split(rows, max(len(rows) // _GROUP_SIZE, 1))
    return found if 2 * sum(bool(model.warnings(index.take(group))) for group in groups) > len(groups) else []
