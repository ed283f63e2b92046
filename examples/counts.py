import numpy as np
import pandas as pd

from farshore.targets import register
from farshore.targets.number import Number


def logarithms(labels: pd.Series) -> pd.Series:
    return np.log1p(pd.to_numeric(labels, errors="coerce")).astype("str").fillna("")


@register
class Count(Number):
    """Learns the logarithm of a count, so that a few large counts do not swamp the small ones."""

    name = "count"
    example_labels = ("0", "7", "300")

    @classmethod
    def claims(cls, labels, settings):
        return 0  # Only --target-type count chooses it.

    def fit(self, labels):
        super().fit(logarithms(labels))

    def encode(self, labels):
        return super().encode(logarithms(labels))

    def answers(self, outputs, calibration):
        return super().answers(outputs, calibration).expm1()

    def outputs_of(self, answers):
        return super().outputs_of(answers.log1p())
