from pathlib import Path
from typing import Annotated, Any

import typer

from farshore.cli.opening import open_run
from farshore.cli.options import DEVICE, PLUGIN, ROWS, RunPath, with_flags
from farshore.cli.output import working


@with_flags(DEVICE, PLUGIN, ROWS)
def suggest(
    run: RunPath,
    inputs: Annotated[list[Path], typer.Argument(help="Files, folders or tables.", show_default=False)],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="A page to label on is written beside it.")],
    count: Annotated[int, typer.Option(metavar="N", help="How many samples to pick.")] = 20,
    purpose: Annotated[
        str, typer.Option("--for", metavar="learning|measuring", help="For `update`, or for `audit --labels`.")
    ] = "learning",
    **flags: Any,
) -> None:
    """Pick the samples of a new site that are most worth labelling.

    \b
    farshore suggest runs/a new/ --count 20 --out to_label.csv
    """
    with working():
        loaded, given = open_run(run, flags)
        picked = len(loaded.suggest(inputs, count=count, purpose=purpose, out=out, **given))
    fewer = f", not {count:,}, since there are no more to pick" if picked < count else ""
    command = f"update {run}" if purpose == "learning" else f"audit {run} DATA"
    print(f"Wrote {picked:,} samples to {out}{fewer}.")
    print(f"Fill in its column label, or open {out.with_suffix('.html')} and save the CSV from there. Then run:")
    print(f"  farshore {command} --labels {out} --out {'NEW_RUN' if purpose == 'learning' else 'DIR'}")
