"""Many classes take no memory that grows with samples times classes. `benchmarks/scale.py` measures it."""

import numpy as np
import pytest
import torch

import farshore
from farshore.nn.least_squares import LeastSquares, Ridge


def test_ridge_holds_no_dense_matrix_of_labels_and_fits_as_if_it_did():
    features, labels = torch.randn(60, 5, generator=torch.Generator().manual_seed(0)), torch.arange(60) % 20
    fit, rows = Ridge(features, labels, 20), torch.tensor([3, 59])
    dense = LeastSquares(features, torch.eye(20)[labels])
    assert fit.values.is_sparse
    torch.testing.assert_close(fit.solve(0.1), dense.solve(0.1))
    torch.testing.assert_close(fit.left_out(0.1, rows), dense.left_out(0.1)[rows])


def test_a_file_of_very_many_answers_is_predicted_in_parts(toy, tmp_path, monkeypatch):
    run, data = farshore.train(**toy("table"), out=tmp_path / "run"), toy("table")["data"]
    whole = run.predict(data, out=tmp_path / "whole.csv")
    monkeypatch.setattr("farshore.inference.predictions._MOST_ANSWERS", 3 * 7)
    parts = run.predict(data, out=tmp_path / "parts.csv")
    assert (parts.inputs, parts.labels) == (whole.inputs, whole.labels)
    np.testing.assert_allclose(parts.confidences, whole.confidences, atol=1e-5)
    with pytest.raises(AttributeError, match="probabilities=True"):
        _ = parts.probabilities
    assert run.predict(data).probabilities.shape == whole.probabilities.shape == (50, 3)
