from typing import Annotated, Any

import typer

import farshore
from farshore.cli.options import DEVICE, LAYOUT, Data, Json, RunPath, keywords, with_flags
from farshore.cli.output import print_json, print_scores, working


@with_flags(DEVICE, LAYOUT)
def evaluate(
    run: RunPath,
    data: Data = None,
    test: Annotated[
        list[str] | None, typer.Option(metavar="E[,F]", help="Domains to score; by default all unseen ones.")
    ] = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Score a trained model on domains of DATA.

    \b
    farshore evaluate runs/photo pacs --test sketch
    """
    with working():
        given = keywords(flags | {"test": test})
        result = farshore.load(run, device=given.pop("device", "auto")).evaluate(data, **given)
    if json:
        print_json(result)
    else:
        print_scores(result)
