import pytest

from farshore.training.optimizer import lr_factor


def test_schedules():
    assert [lr_factor("step", 0, step, 10) for step in (0, 7, 8)] == [1, 1, 0.1]
    assert lr_factor("cosine", 0, 5, 10) == pytest.approx(0.5)
    assert lr_factor("poly", 0, 5, 10) == pytest.approx(0.5**0.9)
    assert [lr_factor("constant", 0.3, step, 10) for step in range(5)] == pytest.approx([0.25, 0.5, 0.75, 1, 1])
