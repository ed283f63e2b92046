from pathlib import Path
from typing import Annotated, Any

import typer

from farshore.cli.opening import open_run
from farshore.cli.options import DEVICE, PLUGIN, ROWS, Adapt, RunPath, with_flags
from farshore.cli.output import working

Coverage = Annotated[
    float | None, typer.Option(metavar="P", help="Add the set of classes, or the interval, that is right this often.")
]


@with_flags(DEVICE, PLUGIN, ROWS)
def predict(
    run: RunPath,
    inputs: Annotated[list[Path], typer.Argument(help="Files, folders or tables.", show_default=False)],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="For segmentation, a folder for the masks.")],
    abstain: Annotated[float, typer.Option(metavar="P", help="Give no label below this confidence.")] = 0.0,
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Add a column for each class.")] = False,
    unfamiliar: Annotated[
        bool, typer.Option("--unfamiliar", help="Add a column: from 0 to 1, how unlike the training data an input is.")
    ] = False,
    coverage: Coverage = None,
    adapt: Adapt = None,
    **flags: Any,
) -> None:
    """Write a label and a confidence, or a number and its interval, for each input.

    \b
    farshore predict runs/photo new/images --out predictions.csv
    """
    with working():
        loaded, given = open_run(run, flags)
        given |= {"abstain": abstain, "probabilities": probabilities, "unfamiliar": unfamiliar, "coverage": coverage}
        result = loaded.predict(inputs, out=out, adapt=adapt, **given)
    print(f"Wrote {len(result):,} predictions to {out}" + (f", after test-time adaptation ({adapt})" if adapt else ""))
