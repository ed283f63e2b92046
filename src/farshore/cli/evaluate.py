from typing import Annotated, Any

import typer

from farshore.cli.opening import open_run
from farshore.cli.options import DEVICE, LAYOUT, PLUGIN, Adapt, Data, Json, RunPath, with_flags
from farshore.cli.output import print_json, print_scores, print_table, working

_SUSPECT_ANSWER_SHIFT = 0.35


@with_flags(DEVICE, PLUGIN, LAYOUT)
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
        loaded, given = open_run(run, flags | {"test": test})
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
    from farshore.report.scoring import Scoring

    scoring = Scoring.of(result)
    dense, error = scoring.dense, "MAE" if result["metric"] == "mae" else "RMSE"
    measure = "pixel accuracy %" if dense else "accuracy %" if scoring.has_classes else "% with every tag right"

    def estimated(each: dict[str, Any]) -> str:
        if "estimated_accuracy" in each:
            return f"~{100 * each['estimated_accuracy']:.0f}"
        return f"~{each['estimated_error']:.3g}" if "estimated_error" in each else "none"

    rows = [
        (name, f"{each['samples']:,}", estimated(each), f"{each['shift']:.2f}")
        for name, each in result["estimates"].items()
    ]
    print_table(("domain", "samples", f"estimated {measure if scoring.metric.is_share else error}", "shift"), rows)
    print("These are estimates, made without labels, and can be far off. `farshore audit` gives a range and a verdict.")
    print("Shift is 0 for data like the validation data; at 1 it has moved as far as that data spreads.")
    for name, each in result["estimates"].items():
        if each.get("answer_shift", 0) > _SUSPECT_ANSWER_SHIFT:
            print(
                f"Distrust the estimate for {name}: the model gives other classes than on validation data. Unless they "
                f"really are commoner there, about {100 * each['answer_shift']:.0f}% of its answers or more are wrong."
            )
    if dense:
        print("mIoU is not estimated.")
    if result["adapt"]:
        print("The estimates are for the model without adaptation.")
