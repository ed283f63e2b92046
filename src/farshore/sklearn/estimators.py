"""scikit-learn's conventions for parameters, inputs and labels."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, column_or_1d, validate_data

from farshore.console import quiet
from farshore.data.registry import layout_of
from farshore.data.validation import repeated
from farshore.errors import UsageError, listing
from farshore.machine import keeping_global_state

_TABLE, _SPARSE = "table", "sparse"
_DENSE_COLUMNS, _DENSE_CELLS = 1000, 2**26
"""A sparse matrix up to this size is read as a table: it may hold measurements beside one-hot columns."""


class _Estimator(BaseEstimator):
    def __init__(
        self,
        method: str = "auto",
        *,
        effort: str | None = None,
        modality: str | None = None,
        backbone: Any = None,
        tune: str | None = None,
        epochs: int | None = None,
        metric: str | None = None,
        device: str = "auto",
        set: Mapping[str, Any] | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.effort = effort
        self.modality = modality
        self.backbone = backbone
        self.tune = tune
        self.epochs = epochs
        self.metric = metric
        self.device = device
        self.set = set
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, sample_domain: Any = None) -> Self:
        """Train on all but a validation split, which picks the model and calibrates it.

        Args:
            X: an array or a DataFrame of numbers, categories, dates and free text; a sparse matrix; or a list of
                texts. With `modality`, one file, array or image for each sample.
            y: the labels.
            sample_weight: a sample of weight 2 counts as two copies of it, and one of weight 0 is left out.
            sample_domain: each sample's domain. With it, a sample trains without a label if its label is None or NaN,
                or if its domain is a negative number, as in skada.
        """
        self.__dict__.pop("_model", None)
        if y is None:
            raise UsageError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        self._modality = self.modality or _modality_of(X)
        inputs = self._inputs(X, fitting=True)
        check_consistent_length(inputs, y := _labels(y), sample_domain)
        domains, labeled = _domains(sample_domain, y)
        rows = _rows(inputs, y, sample_weight)
        inputs, y, domains, labeled = inputs.iloc[rows].reset_index(drop=True), y[rows], domains[rows], labeled[rows]
        target_type, labels = self._encode(y[labeled])
        named = {
            name: getattr(self, name) for name in ("method", "effort", "backbone", "tune", "epochs", "metric", "device")
        }
        seed = self.random_state
        seed = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
        settings = named | {"modality": self._modality, "target_type": target_type, "seed": int(seed)}
        settings["set"] = self._other_settings()
        with keeping_global_state(), quiet(not self.verbose):
            from farshore.sklearn.model import Model

            cells = pd.Series(labels, np.flatnonzero(labeled)).reindex(inputs.index)
            self._model = Model.train(inputs, cells, domains, settings)
        self.metrics_ = self._model.metrics
        return self

    def _encode(self, y: np.ndarray) -> tuple[str, Any]:
        """The target type, and each label as a table's cell."""
        raise NotImplementedError

    def _other_settings(self) -> Mapping[str, Any] | None:
        return self.set

    def _predictions(self, X: Any) -> Any:
        check_is_fitted(self)
        with keeping_global_state(), quiet(not self.verbose):
            return self._model.predict(self._inputs(X, fitting=False))

    def _inputs(self, X: Any, fitting: bool) -> pd.DataFrame:
        """Columns count by their place, under the names that they had in `fit`."""
        if self._modality == _SPARSE:
            return _sparse_rows(validate_data(self, X, reset=fitting, accept_sparse="csr", dtype=np.float32))
        if issparse(X):
            X = X.toarray()
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=fitting, skip_check_array=True)
            frame = X.reset_index(drop=True)
        elif self._modality == _TABLE:
            if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":  # Or its numbers would become text.
                X = np.array(X, object)
            frame = pd.DataFrame(validate_data(self, X, reset=fitting, dtype=None, ensure_all_finite=False))
        else:
            column = layout_of(self._modality).header_words[0]
            return pd.DataFrame({column: np.fromiter(X, object, len(X))})
        if fitting:
            self._columns = [name if isinstance(name, str) else f"x{place}" for place, name in enumerate(frame.columns)]
        return frame.set_axis(getattr(self, "_columns", frame.columns), axis=1).infer_objects()


class Classifier(ClassifierMixin, _Estimator):
    """Classes, or tags where `y` is a matrix of zeros and ones.

    The parameters are the settings of `farshore.train`, and `set` takes any other by its key. `random_state` is the
    seed, and `verbose` shows notes and progress. After `fit`, `metrics_` holds what `metrics.json` would.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _encode(self, y: np.ndarray) -> tuple[str, Any]:
        """Labels are numbered, so that `a` and `A` stay apart and `NA` is a class."""
        y = np.array(y.tolist()) if y.dtype == object and not isinstance(y.flat[0], str) else y
        if pd.isna(y).any() or (y.dtype.kind == "f" and np.isinf(y).any()):
            raise UsageError("y contains NaN or infinity. Remove those samples, or give sample_domain to use them.")
        self._tag_type = y.dtype if type_of_target(y) == "multilabel-indicator" else None
        if self._tag_type is not None:
            self.classes_ = np.arange(y.shape[1])
            return "multilabel", [";".join(map(str, np.flatnonzero(row > 0))) or "none" for row in y]
        check_classification_targets(y := column_or_1d(y, warn=True))
        self.classes_, numbers = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise UsageError("y has only one class. Add samples of another.")
        return "class", numbers

    def _other_settings(self) -> Mapping[str, Any] | None:
        """`min_recall` names classes as `y` does."""
        if not (self.set and isinstance(recalls := self.set.get("min_recall"), Mapping)):
            return self.set
        numbers = {name: str(number) for number, name in enumerate(self.classes_.tolist())}
        if strange := [name for name in recalls if name not in numbers]:
            raise UsageError(
                f"min_recall names {strange[0]!r}, which is none of {listing(map(repr, numbers))}. Mend it."
            )
        return {**self.set, "min_recall": {numbers[name]: recall for name, recall in recalls.items()}}

    def predict_proba(self, X: Any) -> np.ndarray:
        """(N, K) in the order of `classes_`, calibrated on the validation split."""
        found = self._predictions(X)
        probabilities = np.zeros((len(found), len(self.classes_)))
        probabilities[:, list(map(int, found.classes))] = found.probabilities
        return probabilities if self._tag_type is not None else probabilities / probabilities.sum(1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable classes, unless `min_recall` has set thresholds."""
        labels = self._predictions(X).labels
        if self._tag_type is None:
            return self.classes_[list(map(int, labels))]
        return np.array([np.isin(self.classes_, list(map(int, tags))) for tags in labels], self._tag_type)


class Regressor(RegressorMixin, _Estimator):
    """One number for each sample. The parameters and `metrics_` are those of `Classifier`."""

    def _encode(self, y: np.ndarray) -> tuple[str, Any]:
        values = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=np.float64, input_name="y")
        if len(values) < 2:
            raise UsageError("There is only 1 sample with a label. Add more.")
        return "number", values

    def predict(self, X: Any) -> np.ndarray:
        return self._predictions(X).values

    def predict_interval(self, X: Any) -> np.ndarray:
        """(N, 2): the ends of a 90% interval, for samples like those of `fit`."""
        found = self._predictions(X)
        return np.column_stack([found.low, found.high])


def _modality_of(X: Any) -> str:
    if issparse(X):
        return _TABLE if X.shape[-1] <= _DENSE_COLUMNS and math.prod(X.shape) <= _DENSE_CELLS else _SPARSE
    flat = isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1
    return "text" if flat and isinstance(next(iter(X), None), str) else _TABLE


def _sparse_rows(X: Any) -> pd.DataFrame:
    matrix = csr_array(X, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    parts = {"indices": matrix.indices.astype(np.int32), "values": matrix.data}
    rows = {name: np.split(part, matrix.indptr[1:-1]) for name, part in parts.items()}
    return pd.DataFrame({name: np.fromiter(each, object, len(each)) for name, each in rows.items()})


def _rows(inputs: pd.DataFrame, y: np.ndarray, sample_weight: Any) -> np.ndarray:
    """Each sample as often as it weighs. Numbers are sorted, or their order would show in the last bits of sums."""
    rows = np.arange(len(y))
    if all(dtype.kind in "fiub" for dtype in inputs.dtypes):
        rows = pd.util.hash_pandas_object(inputs, index=False).to_numpy().argsort(kind="stable")
    return rows if sample_weight is None else rows[repeated(_weights(sample_weight, len(y))[rows])]


def _weights(given: Any, count: int) -> np.ndarray:
    weights = np.full(count, given) if np.isscalar(given) else np.asarray(given)
    if (
        weights.dtype.kind not in "fiub"
        or weights.shape != (count,)
        or not (np.isfinite(weights) & (weights >= 0)).all()
    ):
        raise UsageError(
            f"sample_weight must hold a number, not negative, for each of the {count:,} samples. "
            "Give domains as sample_domain=."
        )
    if not weights.any():
        raise UsageError("Every sample weight is zero. Give some samples a weight above zero.")
    return weights.astype(np.float64)


def _labels(y: Any) -> np.ndarray:
    """NumPy would turn a NaN in a list of strings into the class `nan`."""
    labels = y.toarray() if issparse(y) else np.asarray(y)
    return np.array(y, object) if labels.dtype.kind == "U" and isinstance(y, list | tuple) and _lacks(y) else labels


def _lacks(labels: Any) -> bool:
    return bool(pd.isna(np.array(labels, object)).any())


def _domains(sample_domain: Any, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's domain as text, and whether its label is used."""
    if sample_domain is None:
        return np.full(len(y), "data"), np.ones(len(y), bool)
    given = np.asarray(sample_domain)
    if given.ndim != 1 or _lacks(sample_domain):
        raise UsageError("sample_domain must name one domain for each sample, with none missing. Mend it.")
    labeled = ~pd.isna(y).reshape(len(y), -1).any(1)
    if given.dtype.kind in "if":
        labeled &= given >= 0
    if not labeled.any():
        raise UsageError("No sample has a label and a domain that is not negative. Check y and sample_domain.")
    return np.array([f"domain {number}" for number in pd.factorize(given, sort=True)[0]]), labeled
