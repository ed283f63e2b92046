"""From what users asked for to the settings of every run. Whatever cannot work is refused here."""

import hashlib
import re
from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from farshore import modalities
from farshore.data.index import Index
from farshore.data.keys import fingerprint, with_keys
from farshore.errors import UsageError, unknown
from farshore.features.cache import weights_digest
from farshore.files import digest
from farshore.learners.resolve import AUTO, choose_model, make_learner, with_method
from farshore.methods.combine import Part, check_domains, parts
from farshore.modalities.base import Modality
from farshore.runner.early_checks import check_early
from farshore.runner.prepare import prepare
from farshore.settings import Settings, merge, parse
from farshore.study.executor import Executor, PlannedRun
from farshore.study.recipe import Design
from farshore.study.tasks import CUSTOM, PROTOCOLS, DomainAliases, Task, make_tasks
from farshore.study.variants import UNLABELED, Variant, make_variants, read_grid

_MOST_RUNS = 100_000


@dataclass(frozen=True)
class Plan:
    protocol: str
    settings: Settings
    """What the runs have in common."""
    variants: list[Variant]
    tasks: list[Task]
    seeds: list[int]
    grid: dict[str, list[Any]]
    runs: list[PlannedRun]
    """Seed by seed and task by task, so that every method is timed early and a stopped study has whole rows."""
    aliases: DomainAliases

    def chosen(self, setting: str) -> str:
        """The value that the runs have; several where they differ, and `auto` where all leave it to `auto`."""
        values = dict.fromkeys(getattr(planned.settings, setting) for planned in self.runs)
        return ", ".join(str(value) for value in values if value) or AUTO

    def left_to_auto(self, setting: str) -> list[str]:
        """The rows whose runs choose the backbone, or the tuning mode, themselves."""
        return list(dict.fromkeys(each.variant for each in self.runs if getattr(each.settings, setting) is None))

    def record(self) -> dict[str, Any]:
        """For `study.yaml`."""
        settings = self.settings.model_dump(mode="json", exclude={"method", "seed", "labeled", "unlabeled", "test"})
        return {
            "protocol": self.protocol,
            "seeds": self.seeds,
            "grid": self.grid,
            "variants": {each.name: {"method": each.method, "grid": each.grid} for each in self.variants},
            "tasks": {
                task.name: {role: list(names) for role, names in asdict(task).items() if role != "name"}
                for task in self.tasks
            },
            "left_to_auto": [name for name in ("backbone", "tune") if self.left_to_auto(name)],
            "settings": settings | {name: self.chosen(name) for name in ("modality", "backbone", "tune", "metric")},
        }


def check_no_study_settings(settings: Settings) -> None:
    """A single run's scores are those of the model that it stores."""
    if settings.selection != "validation":
        raise UsageError(
            f"selection={settings.selection} chooses the checkpoint with a test domain's labels, which is only for "
            "comparing with published figures. Use `farshore compare`, or --set selection=validation."
        )
    if settings.adapt:
        raise UsageError("Training does not adapt a model. Give --adapt to `farshore evaluate`, predict or compare.")


def make_plan(executor: Executor, design: Design, spellings: dict[str, tuple[str, ...]]) -> Plan:
    settings, protocol = executor.settings, design.protocol or (CUSTOM if design.tasks else None)
    if protocol is None:
        raise UsageError(f"A study needs --protocol ({', '.join(PROTOCOLS)}), --task or a --recipe that has one.")
    if design.protocol and protocol not in PROTOCOLS:
        raise unknown("protocol", protocol, PROTOCOLS)
    if not design.methods:
        raise UsageError("A study needs methods. Give them as in --methods erm,mad,mad+dsu.")
    check_early(settings.model_copy(update={"method": "auto", "device": "auto"}))
    grid = read_grid(design.grid)
    variants = make_variants(design.methods, grid)

    workspace = executor.workspace(settings)
    aliases = DomainAliases(workspace.index.domains, spellings)
    tasks = make_tasks(protocol, design.tasks, settings, workspace.index, aliases)
    seeds = list(range(settings.seed, settings.seed + design.seeds))
    if (count := len(variants) * len(tasks) * len(seeds)) > _MOST_RUNS:
        raise UsageError(f"This study has {count:,} runs, and the limit is {_MOST_RUNS:,}. Use a smaller --grid.")

    kind = modalities.find(workspace.index.modality)
    has_auto = any(AUTO in parts(each.method) for each in variants)
    cells = {}
    for variant, task in product(variants, tasks):
        # Beside `auto`, the other methods need no warning that the effort does not apply to them.
        common = (
            settings.model_copy(update={"effort": None}) if has_auto and AUTO not in parts(variant.method) else settings
        )
        cells[variant.name, task.name] = _cell(common, variant, task, kind, executor)
    _share_model(cells, kind, executor)
    runs = []
    every = settings.curves or "report" in settings.model_fields_set
    for seed, task, variant in product(seeds, tasks, variants):
        report = settings.report and (every or (seed == seeds[0] and task == tasks[0]))
        own = parse(Settings, cells[variant.name, task.name].model_dump() | {"seed": seed, "report": report})
        runs.append(PlannedRun(variant.name, task.name, own, _path(variant.name, task.name, seed)))
    return Plan(protocol, settings, variants, tasks, seeds, grid, runs, aliases)


def _cell(common: Settings, variant: Variant, task: Task, kind: type[Modality], executor: Executor) -> Settings:
    point = dict(variant.grid)
    count = point.pop(UNLABELED, len(task.unlabeled))
    if count > len(task.unlabeled):
        raise UsageError(
            f"--grid unlabeled goes up to {count}, and the task {task.name} has {len(task.unlabeled)} unlabeled "
            "domains. Lower it, or give more with --unlabeled or --protocol single-labeled."
        )
    if strange := [key for key in point if key.partition(".")[0] in set(modalities.names()) - {kind.name}]:
        raise UsageError(f"--grid {strange[0]} changes nothing on {kind.name} data. Drop it.")
    roles = {"labeled": task.labeled, "unlabeled": task.unlabeled[:count], "test": task.test}
    settings = parse(Settings, merge(common.model_dump(), point, roles, {"method": variant.method}))
    settings = with_method(settings, kind, executor.workspace(settings).index.target, executor.module is not None)
    options = {group: each for group, each in settings.options.items() if group in (kind.name, *parts(settings.method))}
    return settings.model_copy(update={"options": options})


def _share_model(cells: dict[tuple[str, str], Settings], kind: type[Modality], executor: Executor) -> None:
    """Give all methods one backbone and one tuning mode. Learners on fixed features share theirs, and `auto` none."""
    sharing: dict[tuple[Any, ...], list[Part]] = defaultdict(list)
    groups = {}
    for cell, settings in cells.items():
        learner = make_learner(settings)
        try:
            check_domains(learner.parts, settings)
        except UsageError as error:
            raise UsageError(f"In the task {cell[1]}, {error} Or choose another --protocol.") from None
        if not learner.chooses_models:
            groups[cell] = settings.backbone, settings.tune, "features" in learner.needs.traits
            sharing[groups[cell]] += learner.parts
    chosen: dict[tuple[Any, ...], Settings] = {}
    for cell, group in groups.items():
        if group not in chosen:
            chosen[group] = choose_model(cells[cell], kind, sharing[group], executor.module)
        cells[cell] = cells[cell].model_copy(update=chosen[group].model_dump(include={"backbone", "tune"}))


def _path(variant: str, task: str, seed: int) -> str:
    """Readable, safe on any file system, and the same whatever else the study holds."""
    words = (re.sub(r"[^a-z0-9.+]+", "-", name.lower()).strip("-.")[:48] for name in (variant, task))
    return f"runs/{'_'.join(words)}_seed{seed}_{digest([variant, task])[:6]}"


def validate_runs(executor: Executor, runs: list[PlannedRun], out: Path, device: str) -> None:
    """Check each task's samples and build each method, so that bad input stops the study before its first run."""
    runs = [replace(planned, settings=planned.settings.model_copy(update={"device": device})) for planned in runs]
    for settings in {planned.task: planned.settings for planned in runs}.values():
        workspace = executor.workspace(settings)
        workspace.roles(modalities.find(workspace.index.modality)(settings, executor.module))
    for planned in {planned.variant: planned for planned in runs}.values():
        try:
            prepare(executor.workspace(planned.settings), planned.settings, out / planned.path)
        except UsageError:
            raise
        except Exception:  # A fault in one method fails its own runs, and they report it.
            continue


def fingerprints(executor: Executor, plan: Plan) -> dict[str, str]:
    """Of all content that the scores depend on."""
    workspace = executor.workspace(plan.settings)
    index = workspace.index = with_keys(workspace.index)
    used = dict.fromkeys(name for task in plan.tasks for name in (*task.labeled, *task.unlabeled, *task.test))
    found = {f"data of {domain}": _of_domain(index.of(domain)) for domain in used}
    found["plugins"] = _of_files(list(map(Path, plan.settings.plugins)))
    if executor.module is not None:
        found["backbone"] = weights_digest(executor.module)
    elif (folder := Path(plan.chosen("backbone")).expanduser()).is_dir():
        found["backbone"] = _of_files(sorted(path for path in folder.iterdir() if path.is_file()))
    return found


def _of_domain(index: Index) -> str:
    return digest([fingerprint(index), index.meta["split"].tolist(), index.meta["group"].tolist()])


def _of_files(paths: list[Path]) -> str:
    hashes = []
    for path in paths:
        with path.open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digest(hashes)
