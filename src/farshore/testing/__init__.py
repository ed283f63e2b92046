"""The contract that every method keeps, as a check that you can run on your own."""

from farshore.testing.contract import check_method, toy_context

__all__ = ["check_method", "toy_context"]
