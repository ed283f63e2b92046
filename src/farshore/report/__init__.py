"""Figures and the HTML page. `collect` stores plain data while a model is at hand; `write_report` draws from it."""

from farshore.report.collection import check_figures, collect, drop_snapshots
from farshore.report.inputs import ReportInputs
from farshore.report.write import finish_run, try_report, write_report

__all__ = ["ReportInputs", "check_figures", "collect", "drop_snapshots", "finish_run", "try_report", "write_report"]
