from typing import Annotated, Any

import typer

import farshore
from farshore.cli.options import DEVICE, LAYOUT, Adapt, Data, Json, RunPath, keywords, with_flags
from farshore.cli.output import print_json, print_scores, print_table, working

_SUSPECT_ANSWER_SHIFT = 0.35


@with_flags(DEVICE, LAYOUT)
def evaluate(
    run: RunPath,
    data: Data = None,
    test: Annotated[
        list[str] | None, typer.Option(metavar="E[,F]", help="Domains to score; by default all unseen ones.")
    ] = None,
    estimate: Annotated[bool, typer.Option("--estimate", help="Give estimates for domains with labels too.")] = False,
    adapt: Adapt = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Score a trained model on domains of DATA.

    A domain without labels gets a shift score and an estimate of accuracy.

    \b
    farshore evaluate runs/photo pacs --test sketch
    farshore evaluate runs/photo --domain site=new/images
    """
    with working():
        given = keywords(flags | {"test": test})
        loaded = farshore.load(run, device=given.pop("device", "auto"))
        result = loaded.evaluate(data, estimate=estimate, adapt=adapt, **given)
    if json:
        print_json(result)
        return
    if adapt:
        print(f"Scores are after test-time adaptation ({adapt}) to each domain's own inputs.")
    print_scores(result)
    if result["estimates"]:
        _print_estimates(result)


def _print_estimates(result: dict[str, Any]) -> None:
    dense = result["metric"] == "miou"
    rows = [
        (name, f"{each['samples']:,}", f"~{100 * each['estimated_accuracy']:.0f}", f"{each['shift']:.2f}")
        for name, each in result["estimates"].items()
    ]
    print_table(("domain", "samples", f"estimated {'pixel ' if dense else ''}accuracy %", "shift"), rows)
    print("These are estimates, made without labels, and can be far off. Label some samples before relying on one.")
    print("Shift is 0 for data like the validation data; at 1 it has moved as far as that data spreads.")
    for name, each in result["estimates"].items():
        if each["answer_shift"] > _SUSPECT_ANSWER_SHIFT:
            print(
                f"Distrust the estimate for {name}: the model gives other classes than on validation data. Unless they "
                f"really are commoner there, about {100 * each['answer_shift']:.0f}% of its answers or more are wrong."
            )
    if dense:
        print("mIoU is not estimated.")
    if result["adapt"]:
        print("The estimates are for the model without adaptation.")
