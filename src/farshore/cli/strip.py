from pathlib import Path
from typing import Annotated, Any

import typer

from farshore.cli.options import PLUGIN, Json, RunPath, keywords, with_flags
from farshore.cli.output import print_json, working


@with_flags(PLUGIN)
def strip(
    run: RunPath,
    out: Annotated[Path, typer.Option(metavar="NEW", help="The folder of the copy.")],
    json: Json = False,
    **flags: Any,
) -> None:
    """Copy a run without the samples that it keeps, and say what is left of them. The copy gives the same answers.

    \b
    farshore strip runs/old --out runs/shareable
    """
    with working():
        from farshore.plugins import load_plugins
        from farshore.run.opened import OpenRun
        from farshore.run.stripping import strip_run

        load_plugins(keywords(flags).get("plugins", ()))
        result = strip_run(OpenRun(run, "cpu"), out)
    if json:
        print_json(result)
        return
    print(*(f"Removed: {each}." for each in result["removed"] or ["nothing, as the run keeps no samples"]), sep="\n")
    print(
        *(f"Left: {each}" for each in result["left"]), "Left: the model's weights, and summaries of the data.", sep="\n"
    )
    print(f"The copy is in {out}")
