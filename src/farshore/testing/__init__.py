"""The contracts of methods, learners, adapters, targets and data types, as checks that you can run on your own."""

from farshore.testing.adapters import check_adapter
from farshore.testing.contract import check_method, toy_context
from farshore.testing.data_types import check_data_type
from farshore.testing.target_types import check_target

__all__ = ["check_adapter", "check_data_type", "check_method", "check_target", "toy_context"]
