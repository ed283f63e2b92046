from pathlib import Path
from typing import Annotated, Any

import typer

import farshore
from farshore.cli.options import LAYOUT, ROLES, TRAINING, Data, Json, Overwrite, Resume, keywords, with_flags
from farshore.cli.output import point_to_report, print_candidates, print_json, print_scores, working


@with_flags(ROLES, TRAINING, LAYOUT)
def train(
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run's folder.")],
    data: Data = None,
    method: Annotated[str | None, typer.Option(metavar="NAME", help="Such as mad or mad+dsu; auto by default.")] = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
    json: Json = False,
    **flags: Any,
) -> None:
    """Train a model and score it on unseen domains.

    \b
    farshore train pacs --labeled photo --out runs/photo
    farshore train pacs --labeled photo --unlabeled cartoon --method dsbf --out runs/dsbf
    """
    with working(resumable=True):
        run = farshore.train(data, out=out, method=method, resume=resume, overwrite=overwrite, **keywords(flags))
    if json:
        print_json(run.metrics)
    else:
        from farshore.report.scoring import count_members

        print_candidates(run.metrics)
        print_scores(run.metrics)
        kept = count_members(run.metrics)
        model = f"an ensemble of {kept} models" if kept > 1 else run.metrics["method"]
        print(f"Trained {model} in {run.metrics['seconds']:.0f} s. The run is in {out}")
        point_to_report(out)
