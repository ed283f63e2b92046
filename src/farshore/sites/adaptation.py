"""`--adapt`: an adapter's model for one site, or the model itself where the adapter declines."""

import copy
from dataclasses import replace

import numpy as np

from farshore.adapters.base import ADAPTERS, Adapter, Declined, Home, Site
from farshore.console import log
from farshore.data.index import Index
from farshore.data.keys import with_keys
from farshore.errors import UsageError
from farshore.predictors import Predictor
from farshore.predictors.corrected import as_matrix
from farshore.sites.reference import ReferenceSummary, as_labels
from farshore.storage.folder import RunFolder
from farshore.targets import Target

_MOST_SAMPLES = 2000


def find_adapter(model: Predictor, name: str) -> Adapter:
    """One that can serve the model."""
    adapter = ADAPTERS.find(name)()
    adapter.check(model)
    return adapter


def home_of(reference: ReferenceSummary | None, target: Target) -> Home | None:
    if reference is None:
        return None
    home, answers = reference.home, as_matrix(target, reference.home.validation.answers)
    return Home(home.features, answers, as_labels(target, home.targets), [each.features for each in reference.sites])


def unlabeled_inputs(index: Index) -> Index:
    """A bounded part, in the order of the content's hashes: a shuffle that no name or label affects."""
    index = with_keys(index.take(np.sort(np.random.default_rng(0).permutation(len(index))[: 10 * _MOST_SAMPLES])))
    index = index.take(index.meta["key"].to_numpy().argsort(kind="stable")[:_MOST_SAMPLES])
    return without_labels(index)


def without_labels(index: Index) -> Index:
    """And without the names, which may tell them."""
    meta = index.meta[["domain", "key"]].assign(name="", label="", group="", split="")
    return replace(index, meta=meta, inputs=index.inputs.assign(mask="") if "mask" in index.inputs else index.inputs)


def fit(adapter: Adapter, site: Site) -> tuple[Predictor, str | None]:
    """A new predictor, and the reason if it answers as the site's model does."""
    try:
        return copy.copy(adapter.fit(site.model, site)), None
    except Declined as reason:
        return copy.copy(site.model), str(reason)


def adapt(model: Predictor, folder: RunFolder, index: Index, name: str) -> Predictor:
    """For the model in `folder`. The labels of `index` are not read."""
    adapter = find_adapter(model, name)
    if len(index) < 2:
        raise UsageError("--adapt learns from a domain's samples, and there is only one. Give more, or leave it out.")
    home = home_of(ReferenceSummary.load(folder, model.target), model.target)
    adapted, reason = fit(adapter, Site(model, unlabeled_inputs(index), home))
    if reason:
        log.info("--adapt %s leaves the model as it is. %s", name, reason)
    adapted.adapted = name
    return adapted
