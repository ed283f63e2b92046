"""Adapters change a trained model for one site."""

from farshore.adapters.base import Adapter, Declined, Home, Site, register
from farshore.nn.site_correction import SiteCorrection
from farshore.predictors.corrected import CorrectedPredictor

__all__ = ["Adapter", "CorrectedPredictor", "Declined", "Home", "Site", "SiteCorrection", "register"]
