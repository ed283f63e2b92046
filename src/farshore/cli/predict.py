from pathlib import Path
from typing import Annotated, Any

import typer

import farshore
from farshore.cli.options import DEVICE, ROWS, Adapt, RunPath, keywords, with_flags
from farshore.cli.output import working


@with_flags(DEVICE, ROWS)
def predict(
    run: RunPath,
    inputs: Annotated[list[Path], typer.Argument(help="Files, folders or tables.", show_default=False)],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="For segmentation, a folder for the masks.")],
    abstain: Annotated[float, typer.Option(metavar="P", help="Give no label below this confidence.")] = 0.0,
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Add a column for each class.")] = False,
    adapt: Adapt = None,
    **flags: Any,
) -> None:
    """Write a label and a confidence for each input.

    \b
    farshore predict runs/photo new/images --out predictions.csv
    """
    with working():
        given = keywords(flags)
        loaded = farshore.load(run, device=given.pop("device", "auto"))
        result = loaded.predict(inputs, out=out, abstain=abstain, probabilities=probabilities, adapt=adapt, **given)
    print(f"Wrote {len(result):,} predictions to {out}" + (f", after test-time adaptation ({adapt})" if adapt else ""))
