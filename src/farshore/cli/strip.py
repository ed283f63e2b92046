from pathlib import Path
from typing import Annotated, Any

import typer

from farshore.cli.opening import open_run
from farshore.cli.options import PLUGIN, Json, RunPath, with_flags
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
        from farshore.run.stripping import strip_run

        result = strip_run(open_run(run, flags | {"device": "cpu"})[0]._opened, out)
    if json:
        print_json(result)
        return
    print(*(f"Removed: {each}." for each in result["removed"] or ["nothing, as the run keeps no samples"]), sep="\n")
    print("Left: the model's weights, and summaries of the data.", *result["left"], sep="\n")
    print(f"The copy is in {out}")
