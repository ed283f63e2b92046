from pathlib import Path
from typing import Annotated, Any

import typer

from farshore.cli.opening import open_run
from farshore.cli.options import DEVICE, LAYOUT, PLUGIN, Data, Json, RunPath, with_flags
from farshore.cli.output import print_json, print_table, working


@with_flags(DEVICE, PLUGIN, LAYOUT)
def audit(
    run: RunPath,
    data: Data = None,
    *,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write report.html.")],
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Labels of samples from `suggest --for measuring`.")
    ] = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Say whether the model holds at new sites. It needs no labels.

    \b
    farshore audit runs/a --domain lab_b=new/ --out audit/
    farshore audit runs/a --domain lab_b=new/ --labels measured.csv --out audit/
    """
    with working():
        loaded, given = open_run(run, flags)
        result = loaded.audit(data, labels=labels, out=out, **given)
    if json:
        print_json(result)
    else:
        print_audit(result, out)


def print_audit(result: dict[str, Any], out: Path) -> None:
    from farshore.targets import find_metric

    show = find_metric(result["metric"]).show
    rows = [
        (
            name,
            site["verdict"],
            show(site["estimate"]),
            " to ".join(map(show, site["interval"])),
            f"{site['unfamiliar']:.2f}",
            f"{site['samples']:,}",
            f"{site['labeled']:,}",
        )
        for name, site in result["sites"].items()
    ]
    print_table(("site", "verdict", "estimate", "range", "unfamiliar", "samples", "labeled"), rows, words=2)
    print(
        f"Estimates are of the {result['measure']}, which is {show(result['validation'])} on validation. "
        f"A model holds if it is very likely better than {show(result['limit'])}."
    )
    for name, site in result["sites"].items():
        print(f"\n{name}: {site['verdict']}", *(f"  {reason}" for reason in site["reasons"]), sep="\n")
    print(f"\nThe audit's report is {out / 'report.html'}")
