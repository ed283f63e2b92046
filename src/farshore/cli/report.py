from pathlib import Path
from typing import Annotated

import typer

from farshore.cli.output import working


def report(
    folder: Annotated[Path, typer.Argument(metavar="RUN|STUDY", help="The --out of train or compare.")],
) -> None:
    """Write report.html and figures/ into a run or a study. It needs neither the data nor the model.

    \b
    farshore report runs/photo
    """
    with working():
        from farshore.report import write_report

        path = write_report(folder)
    print(path)
