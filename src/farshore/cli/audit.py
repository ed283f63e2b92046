from pathlib import Path
from typing import Annotated, Any

import typer

from farshore.cli.opening import open_run
from farshore.cli.options import DEVICE, LAYOUT, PLUGIN, Data, Json, RunPath, with_flags
from farshore.cli.output import print_json, print_table, working

ALARM_EXIT_CODE = 3


@with_flags(DEVICE, PLUGIN, LAYOUT)
def audit(
    run: RunPath,
    data: Data = None,
    *,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write report.html.")],
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Labels of samples from `suggest --for measuring`.")
    ] = None,
    limit: Annotated[
        float | None, typer.Option(metavar="X", help="The worst score to accept, in the run's metric, such as 0.85.")
    ] = None,
    fail_on: Annotated[
        str | None, typer.Option(metavar="fails|uncertain", help="Exit with 3 on this verdict or a worse one.")
    ] = None,
    time_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="A column of dates, by which to cut each site into periods.")
    ] = None,
    period: Annotated[
        str | None, typer.Option(metavar="day|week|month", help="Their length; by default a month.")
    ] = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Look for signs of trouble at new sites; with labels, say whether the model holds there.

    \b
    farshore audit runs/a --domain lab_b=new/ --out audit/
    farshore audit runs/a --domain lab_b=new/ --labels measured.csv --out audit/
    farshore audit runs/a log.csv --time-column date --period week --fail-on uncertain --out audit/
    """
    with working():
        loaded, given = open_run(run, flags)
        result = loaded.audit(
            data, labels=labels, out=out, limit=limit, fail_on=fail_on, time_column=time_column, period=period, **given
        )
    if json:
        print_json(result)
    else:
        print_audit(result, out)
    if result["alarm"]:
        raise typer.Exit(ALARM_EXIT_CODE)


def print_audit(result: dict[str, Any], out: Path) -> None:
    from farshore.targets import find_metric

    show = find_metric(result["metric"]).show
    rows = [
        (
            f"  from {each['start']}" if "start" in each else name,
            each["verdict"],
            show(each["estimate"]),
            " to ".join(map(show, each["interval"])),
            f"{each['unfamiliar']:.2f}",
            f"{each['samples']:,}",
            f"{each['labeled']:,}",
        )
        for name, site in result["sites"].items()
        for each in (site, *site.get("periods", ()))
    ]
    print_table(("site", "verdict", "estimate", "range", "unfamiliar", "samples", "labeled"), rows, words=2)
    print(
        f"Estimates are of the {result['measure']}, which is {show(result['validation'])} on validation. "
        f"The limit is {show(result['limit'])}."
    )
    for name, site in result["sites"].items():
        print(f"\n{name}: {site['verdict']}", *(f"  {reason}" for reason in site["reasons"]), sep="\n")
        if site["next"]:
            print(f"    {site['next']}")
        if recall := site["recall"]:
            lines = [
                (label, f"{each['estimate']:.0%}", "{:.0%} to {:.0%}".format(*each["interval"]), each["labeled"])
                for label, each in recall.items()
            ]
            print_table(("class", "recall", "range", "labeled"), lines)
    print(f"\nThe audit's report is {out / 'report.html'}")
