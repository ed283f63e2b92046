from pathlib import Path
from typing import Annotated, Any

import typer

from farshore.cli.options import PLUGIN, keywords, with_flags
from farshore.cli.output import working


@with_flags(PLUGIN)
def report(
    folder: Annotated[Path, typer.Argument(metavar="RUN|STUDY", help="The --out of train or compare.")],
    **flags: Any,
) -> None:
    """Write report.html and figures/ into a run or a study. It needs neither the data nor the model.

    \b
    farshore report runs/photo
    """
    with working():
        from farshore.plugins import load_plugins
        from farshore.report import write_report

        load_plugins(keywords(flags).get("plugins", ()))
        path = write_report(folder)
    print(path)
