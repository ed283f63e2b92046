"""Trained models: what learners return, and what a run stores."""

from farshore.predictors.base import Outputs, Predictor, register

__all__ = ["Outputs", "Predictor", "register"]
