from pathlib import Path
from typing import Annotated, Any

import typer

import farshore
from farshore.cli.options import LAYOUT, ROLES, TRAINING, Data, Json, Overwrite, keywords, with_flags
from farshore.cli.output import point_to_report, print_json, print_scores, working

_SHARED = ("metric", "min_recall", "seed", "device", "plugin", "set")


def _text(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


@with_flags(
    [flag for flag in ROLES if flag.name == "test"],
    [flag for flag in TRAINING if flag.name in _SHARED],
    [flag for flag in LAYOUT if flag.name != "classes"],
)
def wrap(
    model: Annotated[
        str,
        typer.Argument(
            help="An ONNX file, a timm or Hugging Face classifier, FILE.py:NAME, or columns:A,B.", show_default=False
        ),
    ],
    out: Annotated[Path, _text("RUN", "The run's folder.")],
    data: Data = None,
    labeled: Annotated[list[str] | None, _text("A[,B]", "The domains that are like home; by default all.")] = None,
    classes: Annotated[str | None, _text("A,B", "The model's classes in its order, if it does not name them.")] = None,
    backbone: Annotated[str | None, _text("ID|own", "Take features from this backbone, or the model's own.")] = None,
    image_size: Annotated[int | None, _text("N", "The side that the model takes, if it does not say.")] = None,
    overwrite: Overwrite = False,
    json: Json = False,
    **flags: Any,
) -> None:
    """Make a run of a model that you already have. DATA is labeled samples that it did not train on.

    \b
    farshore wrap model.onnx held_out.csv --out runs/mine
    farshore wrap forest.py:model held_out.csv --out runs/forest
    """
    flags |= {"labeled": labeled, "classes": classes, "backbone": backbone, "image_size": image_size}
    with working():
        run = farshore.wrap(model, data, out=out, overwrite=overwrite, **keywords(flags))
    if json:
        print_json(run.metrics)
    else:
        print_scores(run.metrics)
        print(f"Wrapped {run.metrics['wrapped']['name']}. The run is in {out}")
        if not run.metrics["wrapped"]["stored"]:
            print(f"A run holds no code, so give later commands --model {model}")
        point_to_report(out)
