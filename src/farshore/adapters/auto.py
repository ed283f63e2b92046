"""Does what the evidence at a site favours, which is often nothing."""

import math

import torch
from scipy import stats
from torch import Tensor

from farshore.adapters.base import Adapter, Declined, Home, Site, register
from farshore.adapters.class_mix import likelihoods, mix_explains, most_likely_mix
from farshore.adapters.few_labels import learn_labels
from farshore.adapters.self_training import MOST_CLASSES, self_train
from farshore.nn.site_correction import SiteCorrection
from farshore.predictors import Predictor
from farshore.predictors.corrected import CorrectedPredictor

_FEWEST_SAMPLES = 10
_LEAST_SKILL = 0.7
"""Balanced accuracy at home, from 0 for guessing to 1. Below it, classes overlap, and clusters say little of them."""
_LEAST_CONFIDENCE_DROP = 0.05
_MIX_SIGNIFICANCE, _LEAST_MIX_GAIN = 1e-3, 0.01
_LIKE_SPREAD, _LIKE_FEATURES, _MOVED, _MOVED_FEATURES = 1.5, 0.9, 0.2, 0.7
"""An offset keeps the spread of this share of the features within a factor, and moves that share by so many spreads."""


@register
class Auto(Adapter):
    name = "auto"

    def fit(self, model: Predictor, site: Site) -> Predictor:
        if model.target.dense:
            raise Declined("Nothing shows whether adapting would help masks. `--adapt adabn` does it regardless.")
        if site.labels is not None:
            return CorrectedPredictor(model, learn_labels(site), site.target)
        if len(site.answers) < _FEWEST_SAMPLES:
            raise Declined(f"Adapting needs at least {_FEWEST_SAMPLES} samples.")
        if len(model.classes) > MOST_CLASSES:
            raise Declined(f"Adapting without labels serves at most {MOST_CLASSES} classes.")
        if not model.target.has_classes:
            return CorrectedPredictor(model, _remove_offset(site))
        return CorrectedPredictor(model, _follow_move(site) if has_moved(site) else _follow_mix(site))


def has_moved(site: Site) -> bool:
    """Whether its inputs differ from those of each domain that the model knows, in more than their mix of classes."""
    home, target = site.known_home(), site.target
    if home.geometries(target).has_moved(home.features.join(site.features)):
        return True
    return target.has_classes and not home.sites and not mix_explains(home, site.answers)


def estimate_mix(site: Site) -> Tensor:
    """(K,): each class's share at a site. EM would magnify the bias of moved inputs, so there it counts answers."""
    if not has_moved(site):
        return most_likely_mix(*likelihoods(site.known_home(), site.answers))[0]
    try:
        return site.target.mix(_follow_move(site)(site.answers, torch.cat(site.features, 1)))
    except Declined:
        return site.target.mix(site.answers)


def _follow_mix(site: Site) -> SiteCorrection:
    metric = site.target.metric
    if metric.name != "accuracy":
        raise Declined(
            f"The site differs at most in its mix of classes, and following that would not help {metric.title}."
        )
    likelihood, usual = likelihoods(home := site.known_home(), site.answers)
    mix, log_ratio = most_likely_mix(likelihood, usual)
    if stats.chi2.sf(2 * log_ratio, len(mix) - 1) > _MIX_SIGNIFICANCE:
        raise Declined("The site looks like the training data, in its inputs and in its mix of classes.")
    correction = _no_correction(site)
    correction.mix = ratio = (mix / usual).float()
    truth, answers = home.labels.argmax(1), site.padded(home.answers)
    before, after = ((each.argmax(1) == truth).float() for each in (answers, answers * ratio))
    if (after - before) @ ratio[truth] / ratio[truth].sum() < _LEAST_MIX_GAIN:
        raise Declined("The site has another mix of classes, but following it would gain under a point.")
    return correction


def skill(home: Home) -> float:
    right = (home.answers.argmax(1) == home.labels.argmax(1)).float()
    counts = home.labels.sum(0)
    recalls = (right @ home.labels)[counts > 0] / counts[counts > 0]
    return float((recalls.mean() * len(recalls) - 1) / max(len(recalls) - 1, 1))


def confidence_drop(site: Site) -> float:
    return float(site.known_home().answers.amax(1).mean() - site.answers.amax(1).mean())


def _follow_move(site: Site) -> SiteCorrection:
    if skill(site.known_home()) < _LEAST_SKILL:
        raise Declined("The classes overlap, so a change in their mix cannot be told from a change of the inputs.")
    correction, pseudo = self_train(site)
    if confidence_drop(site) < _LEAST_CONFIDENCE_DROP and not pseudo.overrule:
        raise Declined("The inputs have moved, but the model is about as sure of them as at home.")
    pseudo.check(correction.outputs)
    return correction


def _remove_offset(site: Site) -> SiteCorrection:
    """Another instrument moves most features and keeps their spread. Where only a few move, the labels do too."""
    home = site.known_home()
    x, spread, correction = home.features.join(site.features), home.features.variance.sqrt(), _no_correction(site)
    floor = 1e-3 * spread.mean()
    alike = ((x.std(0) + floor) / (spread + floor)).log().abs() < math.log(_LIKE_SPREAD)
    moved = (x.mean(0) - home.features.mean).abs() > _MOVED * (spread + floor)
    is_offset = alike.float().mean() >= _LIKE_FEATURES and moved.float().mean() >= _MOVED_FEATURES
    if correction.link != "identity" or not (is_offset and has_moved(site)):
        raise Declined("Without labels, only an offset of all inputs can be corrected, and only for numbers.")
    correction.answer_weight, correction.share = torch.ones(1), torch.ones(())
    correction.bias = home.answers.mean(0) - site.answers.mean(0)
    return correction


def _no_correction(site: Site) -> SiteCorrection:
    return SiteCorrection(sum(site.known_home().features.widths), len(site.target.names), site.target.link)
