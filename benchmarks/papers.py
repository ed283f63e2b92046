"""Reproduces MAD and DSBF: carries out the runs of `papers_plan.py` that `papers.jsonl` lacks, and prints the tables.

Each run's figures are appended as it ends, so commit that file as it grows. A stopped run goes on from its
checkpoint in --out. Without DATA, nothing is trained.
"""

import json
import shutil
import time
from dataclasses import asdict
from pathlib import Path

import papers_data
import papers_tables
import torch
from common import hardware, parser, quiet
from papers_plan import Run, plan

import farshore
from farshore.data.read import read_index
from farshore.files import digest
from farshore.machine import has_bfloat16, keep_freed_memory
from farshore.report.inputs import metric_only, using_snapshot
from farshore.storage.folder import RunFolder

HERE = Path(__file__).parent


def key(record: dict) -> str:
    return digest(json.dumps([record[name] for name in Run.__annotations__], sort_keys=True))[:16]


def read_results(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.is_file() else []


def percent(share: float) -> float:
    return round(100 * share, 2)


def quick_score(trained: farshore.Run, data: Path, domain: str) -> float:
    """In bfloat16 where the device has it, which halves the time of a large network."""
    model, device = trained._model, trained._model.device.type
    with torch.autocast(device, torch.bfloat16, has_bfloat16(device)):
        return percent(metric_only(model, read_index(data, model.settings).of(domain), f"Scoring {domain}"))


def checkpoints(trained: farshore.Run, data: Path, test: str) -> dict:
    """The score of every validated checkpoint on the test domain, taken after training, and the one that was kept."""
    folder = RunFolder(trained.path)
    records, rows = folder.read_log(), []
    for record in (each for each in records if each["event"] == "validation"):
        with using_snapshot(trained._model, folder.snapshot(record["step"])):
            rows.append([record["stage"], record["step"], percent(record["score"]), quick_score(trained, data, test)])
    columns = dict(zip(("stage", "step", "validation", "test"), zip(*rows, strict=True), strict=True))
    return {"checkpoints": columns, "kept_step": [each for each in records if each["event"] == "kept"][-1]["kept_step"]}


def carry_out(run: Run, root: Path, out: Path) -> dict:
    data, reading = papers_data.find(run.data, run.seed, root, out)
    roles = dict(zip(("labeled", "test", "unlabeled"), run.task.split(":"), strict=False))
    method, *options = run.method.split()
    settings = reading | roles | run.settings | dict(f"{method}.{option}".split("=") for option in options)
    settings["keep"] = "previews" if settings.get("curves") else "nothing"  # Only such a run keeps its checkpoints.
    scored_later = settings.pop("test").split(",") if run.settings.get("recipe") == "mad-pacs" else []
    settings.setdefault("test", ())
    folder = out / key(asdict(run))
    clock = folder.with_suffix(".seconds")
    started = time.process_time() - (float(clock.read_text()) if clock.is_file() else 0)
    try:
        trained = farshore.train(data, out=folder, resume=True, method=method, seed=run.seed, report=False, **settings)
        scores = {domain: percent(score) for domain, score in trained.metrics["test"].items()}
        scores |= {domain: quick_score(trained, data, domain) for domain in scored_later}
        figures = {"validation": percent(trained.metrics["validation"]), "test": scores}
        if run.settings.get("curves"):
            figures |= checkpoints(trained, data, roles["test"])
    finally:
        clock.write_text(str(seconds := time.process_time() - started))
    shutil.rmtree(folder)
    clock.unlink()
    device = torch.cuda.get_device_name() if trained._model.device.type == "cuda" else hardware()
    return asdict(run) | figures | {"cpu_seconds": round(seconds, 1), "hardware": device}


def main() -> None:
    runs, options = plan(), parser(__doc__, data=False)
    options.add_argument("data", type=Path, nargs="?", help="the folder that holds pacs/ and the other data sets")
    options.add_argument("--only", nargs="+", choices=papers_tables.TABLES, default=list(papers_tables.TABLES))
    options.add_argument("--results", type=Path, default=HERE / "papers.jsonl")
    options.add_argument("--plot", type=Path, default=HERE.parent / "docs" / "dsbf-stages.png")
    options.add_argument("--out", type=Path, default=Path("runs/papers"))
    given = options.parse_args()
    quiet()
    keep_freed_memory()
    done = {key(record): record for record in read_results(given.results)}
    for run in runs if given.data else ():
        if run.experiment not in given.only or key(asdict(run)) in done:
            continue
        given.out.mkdir(parents=True, exist_ok=True)
        try:
            record = done[key(asdict(run))] = carry_out(run, given.data, given.out)
        except farshore.TrainingError as error:
            print(f"Failed, and left for the next start: {run}: {error}", flush=True)
            continue
        with given.results.open("a") as file:
            print(json.dumps(record, separators=(",", ":")), file=file)
        print(run.data, run.task, run.method, f"seed {run.seed}:", record["test"], flush=True)
    for experiment in given.only:
        planned = [key(asdict(run)) for run in runs if run.experiment == experiment]
        records = [done[each] for each in planned if each in done]
        minutes = sum(record["cpu_seconds"] for record in records) / 60
        print(f"\n{experiment}: {len(records)} of {len(planned)} runs, in {minutes:.0f} minutes of a core\n")
        print(papers_tables.table(experiment, records) if records else "")
    papers_tables.plot_stages(list(done.values()), given.plot)


if __name__ == "__main__":
    main()
