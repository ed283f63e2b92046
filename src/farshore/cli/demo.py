from pathlib import Path
from typing import Annotated

import typer

from farshore.cli.audit import print_audit
from farshore.cli.compare import show
from farshore.cli.output import point_to_report, working


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to put the data and the runs.")] = Path("runs/demo"),
) -> None:
    """Compare plain training, MAD and DSBF on digits with synthetic shifts, then audit a model. No download."""
    with working():
        from farshore.demo import ABOUT, audit_demo, run_demo

        study = run_demo(out)
        run, audit = audit_demo(study, out)
    print(ABOUT)
    show(study.metrics)
    point_to_report(out)
    print(f"\nWithout any label, would we have known? Here is `farshore audit` of {run}, which erm trained:")
    print_audit(audit, out / "audit")
