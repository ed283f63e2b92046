from pathlib import Path
from typing import Annotated, Any

import typer

from farshore.cli.opening import open_run
from farshore.cli.options import DEVICE, MIN_RECALL, PLUGIN, ROWS, Json, RunPath, with_flags
from farshore.cli.output import print_json, print_table, working
from farshore.errors import listing


@with_flags(DEVICE, MIN_RECALL, PLUGIN, ROWS)
def update(
    run: RunPath,
    out: Annotated[Path, typer.Option(metavar="NEW_RUN", help="The new run's folder.")],
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="A table of input,label, as from `suggest`.")
    ] = None,
    unlabeled: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="Inputs from the site; repeat for more.")
    ] = None,
    adapt: Annotated[str, typer.Option(metavar="NAME", help="The adapter: auto, adabn, tent or a plugin's.")] = "auto",
    new_classes: Annotated[str, typer.Option(metavar="A,B", help="Classes or tags that the labels may add.")] = "",
    json: Json = False,
    **flags: Any,
) -> None:
    """Make a new run for a new site, from a few of its labels, its inputs, or both. It needs no training data.

    \b
    farshore update runs/a --labels to_label.csv --out runs/b
    farshore update runs/a --unlabeled new/ --out runs/b
    """
    with working():
        from farshore.report.scoring import Scoring

        loaded, given = open_run(run, flags)
        given |= {"unlabeled": unlabeled or None, "adapt": adapt, "new_classes": new_classes}
        metrics = loaded.update(labels, out=out, **given).metrics
    if json:
        print_json(metrics)
        return
    scoring, found = Scoring.of(metrics), metrics["update"]
    titles = {
        "site": f"the {found['labeled']:,} new labels, cross-validated",
        "old_domain": "the old domain, estimated",
    }
    rows = [
        (title, *map(scoring.show, found[key].values()), scoring.gap(found[key]["after"] - found[key]["before"]))
        for key, title in titles.items()
        if found[key]
    ]
    if not found["changed"]:
        print(f"The model is left as it is. {found['reason']}\nWrote {out}.")
        return
    if rows:
        print_table((scoring.title, "before", "after", "change"), rows)
    if found["new_classes"]:
        print(f"New classes: {listing(found['new_classes'])}")
    print(f"Wrote {out}. Only fresh labels can show what it scores at the site: `farshore suggest --for measuring`.")
