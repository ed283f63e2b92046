from pathlib import Path
from typing import Annotated, Any

import typer

from farshore.cli.opening import open_run
from farshore.cli.options import DEVICE, PLUGIN, ROWS, Json, RunPath, with_flags
from farshore.cli.output import print_json, print_table, working
from farshore.errors import listing


@with_flags(DEVICE, PLUGIN, ROWS)
def update(
    run: RunPath,
    labels: Annotated[Path, typer.Option(metavar="FILE.csv", help="A table of input,label, as from `suggest`.")],
    out: Annotated[Path, typer.Option(metavar="NEW_RUN", help="The new run's folder.")],
    unlabeled: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="More inputs from the site; repeat for more.")
    ] = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Make a new run that has learned from a few labels of a new site. It needs no training data.

    \b
    farshore update runs/a --labels to_label.csv --out runs/b
    """
    with working():
        from farshore.report.scoring import Scoring

        loaded, given = open_run(run, flags)
        metrics = loaded.update(labels, out=out, unlabeled=unlabeled or None, **given).metrics
    if json:
        print_json(metrics)
        return
    scoring, found = Scoring.of(metrics), metrics["update"]
    titles = {"site": f"the {found['labeled']:,} new labels, cross-validated", "old_domain": "the old domain"}
    rows = [
        (title, *map(scoring.show, found[key].values()), scoring.gap(found[key]["after"] - found[key]["before"]))
        for key, title in titles.items()
    ]
    print_table((scoring.title, "before", "after", "change"), rows)
    if found["new_classes"]:
        print(f"New classes: {listing(found['new_classes'])}")
    print(f"Wrote {out}. A score on so few labels is rough: measure the new run with `suggest --for measuring`.")
