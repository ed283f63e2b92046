"""The parts of `run_suite.py`. Each measure is a module with `report(records, data)`."""
