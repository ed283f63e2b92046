"""farshore's models as scikit-learn estimators. They need no folder."""

from farshore.sklearn.estimators import Classifier, Regressor

__all__ = ["Classifier", "Regressor"]
