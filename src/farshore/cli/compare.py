import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import farshore
from farshore.cli.options import (
    LAYOUT,
    ROLES,
    TRAINING,
    Data,
    Json,
    Overwrite,
    keywords,
    pairs,
    setting_value,
    with_flags,
)
from farshore.cli.output import point_to_report, print_json, print_table, working
from farshore.console import duration
from farshore.errors import TrainingError


class Command(TyperCommand):
    """Lets `--ray` go without a value: it takes the next word only if that looks like an address."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = list(args)
        for place, (word, after) in enumerate(zip(args, [*args[1:], ""], strict=False)):
            address = after in ("auto", "local") or (":" in after and after[0] != "-" and not os.path.exists(after))
            if word == "--ray" and not address:
                words[place] = "--ray=local"
        return super().parse_args(ctx, words)


def _option(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


@with_flags(ROLES, TRAINING, LAYOUT)
def compare(
    out: Annotated[Path, _option("--out", "STUDY", "The study's folder.")],
    data: Data = None,
    protocol: Annotated[
        str | None, _option("--protocol", "NAME", "single-source, single-labeled or leave-one-out.")
    ] = None,
    methods: Annotated[list[str] | None, _option("--methods", "A,B", "Such as erm,mad,mad+dsu.")] = None,
    seeds: Annotated[int | None, _option("--seeds", "N", "How many seeds; 3 by default.")] = None,
    task: Annotated[
        list[str] | None, _option("--task", "LABELED:TEST[:UNLABELED]", "Run just this task; repeat for more.")
    ] = None,
    grid: Annotated[
        list[str] | None, _option("--grid", "KEY=A,B", "Try each value of a setting; repeat for more.")
    ] = None,
    adapt: Annotated[
        str | None, _option("--adapt", "auto|adabn|tent", "Score each test domain after adapting to its inputs.")
    ] = None,
    ray: Annotated[
        str | None, _option("--ray", "[ADDRESS]", "Run on Ray: here, or on the cluster at HOST:PORT.")
    ] = None,
    ray_cpus: Annotated[int | None, _option("--ray-cpus", "N", "CPUs for each run on Ray; 1 by default.")] = None,
    ray_gpus: Annotated[float | None, _option("--ray-gpus", "N", "GPUs for each run on Ray; may be a share.")] = None,
    ray_workers: Annotated[int | None, _option("--ray-workers", "N", "The most runs at a time on Ray.")] = None,
    overwrite: Overwrite = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the runs and estimate their time.")] = False,
    json: Json = False,
    **flags: Any,
) -> None:
    """Run methods on every task of a protocol, with several seeds, and print the table.

    Repeating the command continues the study. It exits with 1 if a run failed.

    \b
    farshore compare pacs --protocol single-source --methods erm,mad --out studies/pacs
    farshore compare pacs --protocol single-source --methods erm,mad --grid mad.heads=1,3,7 --out studies/heads
    farshore compare pacs --recipe dsbf-pacs-reduced --ray --out studies/dsbf
    """
    with working(resumable=True, flag=""):
        study = farshore.compare(
            data,
            out=out,
            protocol=protocol,
            methods=",".join(methods) if methods else None,
            seeds=seeds,
            tasks=task or None,
            grid={key: setting_value(values) for key, values in pairs("--grid", grid).items()} or None,
            adapt=adapt,
            ray=ray or False,
            ray_cpus=ray_cpus,
            ray_gpus=ray_gpus,
            ray_workers=ray_workers,
            overwrite=overwrite,
            dry_run=dry_run,
            **keywords(flags),
        )
    if dry_run:
        (print_json if json else _show_plan)(study.metrics["dry_run"])
        return
    if json:
        print_json(study.metrics)
    else:
        show(study.metrics)
        print(f"The study is in {study.path}")
        point_to_report(study.path)
    if failures := study.metrics["failures"]:
        total = len(failures) + len(study.metrics["runs"])
        raise TrainingError(f"{len(failures)} of {total} runs failed. Repeat the command to try those again.")


def _show_plan(plan: dict[str, Any]) -> None:
    sizes = ", ".join(f"{name}: {len(plan[name]):,}" for name in ("methods", "tasks", "seeds"))
    print(f"The study has {plan['runs']:,} runs ({sizes}), of which {plan['pending']:,} are still to do.")
    if seconds := plan["estimated_seconds"]:
        print(f"They should take about {duration(seconds)}, one at a time on this machine. That is a rough estimate.")
    print("Nothing was written.")


def show(metrics: dict[str, Any]) -> None:
    from farshore.study.table import make_table

    table = make_table(metrics)
    print(table.title)
    print_table(table.header, table.rows)
    print(*table.notes, sep="\n")
