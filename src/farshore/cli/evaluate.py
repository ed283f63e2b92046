from typing import Annotated, Any

import typer

from farshore.cli.opening import open_run
from farshore.cli.options import DEVICE, LAYOUT, PLUGIN, Adapt, Data, Json, RunPath, with_flags
from farshore.cli.output import percent, print_json, print_scores, print_table, working

_SUSPECT_ANSWER_SHIFT = 0.35
_RECALL_COLUMNS = 6


@with_flags(DEVICE, PLUGIN, LAYOUT)
def evaluate(
    run: RunPath,
    data: Data = None,
    test: Annotated[
        list[str] | None, typer.Option(metavar="E[,F]", help="Domains to score; by default all unseen ones.")
    ] = None,
    estimate: Annotated[bool, typer.Option("--estimate", help="Give estimates for domains with labels too.")] = False,
    by: Annotated[list[str] | None, typer.Option(metavar="A[,B]", help="Also score by these columns.")] = None,
    adapt: Adapt = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Score a trained model on domains of DATA.

    A domain without labels gets a shift score and an estimate of accuracy.

    \b
    farshore evaluate runs/photo pacs --test sketch
    farshore evaluate runs/heart heart.csv --by sex,age
    farshore evaluate runs/photo --domain site=new/images
    """
    with working():
        loaded, given = open_run(run, flags | {"test": test})
        result = loaded.evaluate(data, estimate=estimate, adapt=adapt, by=",".join(by or ()), **given)
    if json:
        print_json(result)
        return
    if adapt:
        print(f"Scores are after test-time adaptation ({adapt}) to each domain's own inputs.")
    print_scores(result)
    if "groups" in result:
        _print_groups(result)
    if result["estimates"]:
        _print_estimates(result)


def _print_groups(result: dict[str, Any]) -> None:
    from farshore.report.scoring import Scoring

    scoring = Scoring.of(result)
    groups = [
        ((domain, column, value), part)
        for domain, columns in result["groups"].items()
        for column, values in columns.items()
        for value, part in values.items()
    ]
    names = list(dict.fromkeys(name for _, part in groups for name in part["recall"] or ()))
    shown = names if len(names) <= _RECALL_COLUMNS else list(result.get("min_recall", ()))
    header = ["domain", "column", "value", "samples", scoring.title + " %" * scoring.metric.is_share, "95% interval"]
    rows = [
        [*place, f"{part['samples']:,}", scoring.show(part["score"], ""), scoring.span(part["interval"], "")]
        + [percent(part["recall"].get(name)) for name in shown]
        for place, part in groups
    ]
    print_table(header + [f"recall of {name} %" for name in shown], rows, words=3)
    if len(shown) < len(names):
        print("--json has each group's recall of every class.")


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
