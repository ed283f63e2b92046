from pathlib import Path
from typing import Annotated

import typer

from farshore.cli.compare import show
from farshore.cli.output import point_to_report, working


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to put the data and the runs.")] = Path("runs/demo"),
) -> None:
    """Compare plain training, MAD and DSBF on digits with synthetic shifts. Nothing is downloaded."""
    with working():
        from farshore.demo import ABOUT, run_demo

        study = run_demo(out)
    print(ABOUT)
    show(study.metrics)
    point_to_report(out)
