from pathlib import Path
from typing import Annotated, Any

import typer

from farshore.cli.opening import open_run
from farshore.cli.options import DEVICE, LAYOUT, PLUGIN, RunPath, with_flags
from farshore.cli.output import working


@with_flags(DEVICE, PLUGIN, LAYOUT)
def suggest(
    run: RunPath,
    inputs: Annotated[list[Path], typer.Argument(help="Files, folders or tables.", show_default=False)],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="A page to label on is written beside it.")],
    count: Annotated[
        int | None, typer.Option(metavar="N", help="How many samples to pick: 20 for learning, 200 for measuring.")
    ] = None,
    purpose: Annotated[
        str, typer.Option("--for", metavar="learning|measuring", help="For `update`, or for `audit --labels`.")
    ] = "learning",
    site: Annotated[str | None, typer.Option(metavar="NAME", help="Pick from this domain of the data alone.")] = None,
    limit: Annotated[float | None, typer.Option(metavar="X", help="The score to beat, as for audit.")] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Go on from the labels of an earlier, shorter file.")
    ] = None,
    **flags: Any,
) -> None:
    """Pick the samples of a new site that are most worth labelling.

    \b
    farshore suggest runs/a new/ --count 20 --out to_label.csv
    farshore suggest runs/a new/ --for measuring --out measure.csv
    """
    with working():
        loaded, given = open_run(run, flags)
        choice: dict[str, Any] = {"count": count, "purpose": purpose, "site": site, "limit": limit, "labels": labels}
        table = loaded.suggest(inputs, out=out, **choice, **given)
    fewer = f", not {count:,}, since there are no more to pick" if count and len(table) < count else ""
    print(f"Wrote {len(table):,} samples to {out}{fewer}.")
    print(f"Open {out.with_suffix('.html')}, label, and press Save CSV; or fill in the column label of {out}.")
    if purpose == "measuring":
        print("Go in order and skip nothing. You may stop at any time.")
    if table.attrs["next"]:
        print(f"Then run this, which also finds the saved file in your Downloads folder:\n  {table.attrs['next']}")
    else:
        print("Then give the file to `farshore audit` or `farshore update` as --labels, with the same inputs.")
