from pathlib import Path
from typing import Annotated, Any

import typer

from farshore.cli.opening import open_run
from farshore.cli.options import MODEL, PLUGIN, keywords, with_flags
from farshore.cli.output import working
from farshore.errors import UsageError


@with_flags(PLUGIN, MODEL)
def report(
    folder: Annotated[Path, typer.Argument(metavar="RUN|STUDY", help="The --out of train or compare.")],
    samples: Annotated[bool, typer.Option("--samples", help="Show samples, from the data. Needs --out.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE.html", help="For --samples: outside the run.")] = None,
    data: Annotated[Path | None, typer.Option(metavar="DATA", help="For --samples, if the data has moved.")] = None,
    **flags: Any,
) -> None:
    """Write report.html and figures/ into a run or a study. It needs neither the data nor the model.

    A run keeps no samples. --samples draws its page with them, into a file of its own.

    \b
    farshore report runs/photo
    farshore report runs/photo --samples --out samples.html
    """
    if samples != (out is not None) or (data and not samples):
        raise UsageError("A page with samples is written outside the run. Give --samples and --out FILE.html together.")
    with working():
        from farshore.plugins import load_plugins
        from farshore.report import write_report
        from farshore.run.reporting import write_report_with_samples

        load_plugins(keywords(flags).get("plugins", ()))
        opened = open_run(folder, flags)[0]._opened if out and flags["model"] else None
        path = write_report_with_samples(folder, out, data, opened) if out else write_report(folder)
    print(path)
