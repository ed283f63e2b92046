from pathlib import Path
from typing import Any

from farshore.report.page import Bar, Page


def study_page(folder: Path, metrics: dict[str, Any]) -> Page:
    page = Page(folder, "A comparison of methods", metrics["protocol"])
    with page.section("Which method travels best"):
        page.bars([Bar(name, each["mean"]) for name, each in metrics["summary"].items() if each["mean"] is not None])
    return page
