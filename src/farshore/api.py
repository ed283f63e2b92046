"""Making runs from Python: by training, by wrapping a model, or as a study."""

import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from farshore.errors import UsageError
from farshore.learners.resolve import nameable
from farshore.machine import find_device, keeping_global_state
from farshore.methods.combine import parts
from farshore.run import Run
from farshore.runner.claim import check_free
from farshore.runner.early_checks import check_early
from farshore.runner.execute import execute
from farshore.runner.workspace import Workspace
from farshore.runner.wrapping import wrap_model
from farshore.settings import Settings, merge, parse
from farshore.storage.folder import RunFolder
from farshore.study.cluster import Resources
from farshore.study.execute import Study, execute_study
from farshore.study.executor import Executor
from farshore.study.plan import check_no_study_settings
from farshore.study.recipe import Design, Recipe, load_recipe
from farshore.wrapping.sources import open_model

PathLike = str | os.PathLike[str]


@keeping_global_state()
def train(
    data: Any = None,
    *,
    out: PathLike,
    backbone: PathLike | nn.Module | None = None,
    recipe: PathLike | None = None,
    set: Mapping[str, Any] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    **settings: Any,
) -> Run:
    """Train a model, score it on the test domains, and store it in `out`.

    Args:
        data: a folder, a table file, a pandas DataFrame, or a mapping from domain to `torch.utils.data.Dataset`.
        out: the run's folder.
        backbone: a timm or Hugging Face id, a local folder, a built-in, or a module that gives (N, D) features.
        recipe: a shipped recipe's name, or a YAML file of settings.
        set: settings by key, as `--set` takes them: `{"mad.heads": 7}`.
        resume: continue the run in `out`.
        overwrite: replace the run in `out`.
        settings: any setting, such as `labeled`, `unlabeled`, `test`, `method`, `epochs` or `seed`.
    """
    started = time.monotonic()
    base = load_recipe(recipe)
    resolved, module = _resolve(base, backbone, settings, set)
    check_no_study_settings(resolved)
    check_early(resolved)
    if "auto" not in (used := parts(resolved.method)):
        # A recipe has options for all the methods of its table.
        idle = (nameable().keys() - used) - merge(settings, set or {})["options"].keys()
        options = {group: each for group, each in resolved.options.items() if group not in idle}
        resolved = resolved.model_copy(update={"options": options})
    check_free(RunFolder(Path(out)), resume, overwrite)
    workspace = Workspace.read(base.notes.data if data is None else data, resolved, module)
    model = execute(workspace, resolved, Path(out), resume=resume, overwrite=overwrite, started=started)
    return Run(Path(out), resolved.device, module, model)


@keeping_global_state()
def wrap(
    model: Any,
    data: Any = None,
    *,
    out: PathLike,
    set: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Run:
    """Make a run of a model that was trained elsewhere. It gives exactly that model's answers.

    Args:
        model: an ONNX file; a timm or Hugging Face classifier, by name or folder; an object with `predict_proba` or
            `predict`, a callable or an `nn.Module`, or `FILE.py:NAME` for one; or `columns:A,B`.
        data: labeled samples that the model did not train on, as for `train`.
        out: the run's folder.
        set: settings by key, as `--set` takes them: `{"wrap.mean": 0.5}`.
        overwrite: replace the run in `out`.
        settings: such as `labeled`, `test` or `metric`. `classes` names the model's outputs in order, `backbone`
            gives the features, and `image_size` is the side that the model takes.
    """
    resolved = parse(Settings, merge(settings, set or {}))
    others = {group: each for group, each in resolved.options.items() if group != "wrap"}
    check_no_study_settings(resolved)
    check_early(resolved.model_copy(update={"options": others}))
    check_free(RunFolder(Path(out)), False, overwrite)
    opened = open_model(model, find_device(resolved.device))
    return Run(Path(out), resolved.device, opened.code, wrap_model(opened, data, resolved, Path(out), overwrite))


@keeping_global_state()
def compare(
    data: Any = None,
    *,
    out: PathLike,
    protocol: str | None = None,
    methods: str | Sequence[str] | None = None,
    seeds: int | None = None,
    tasks: Sequence[str] | None = None,
    grid: Mapping[str, Any] | None = None,
    adapt: str | None = None,
    ray: bool | str = False,
    ray_cpus: int | None = None,
    ray_gpus: float | None = None,
    ray_workers: int | None = None,
    backbone: PathLike | nn.Module | None = None,
    recipe: PathLike | None = None,
    set: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    **settings: Any,
) -> Study:
    """Run methods on tasks with several seeds, and store the runs and their table in `out`.

    A run that fails does not stop the others; it is listed in the result's `metrics["failures"]`.

    Args:
        data: as for `train`.
        out: the study's folder. A study that is already there is continued.
        protocol: `single-source`, `single-labeled` or `leave-one-out`.
        methods: such as `["erm", "mad+dsu", "mad heads=1"]`.
        seeds: how many, counted from `seed`; 3 by default.
        tasks: in place of the protocol's own, each as `labeled:test` or `labeled:test:unlabeled`.
        grid: the values to try, by key: `{"mad.heads": [1, 3, 7]}`.
        adapt: `auto`, `adabn` or `tent`, to score each test domain after adapting the model to its inputs.
        ray: `True` for a Ray instance on this machine, or a cluster's address.
        ray_cpus: for each run; 1 by default.
        ray_gpus: for each run; by default `devices`, if Ray has GPUs.
        ray_workers: the most runs at a time.
        backbone: as for `train`.
        recipe: a shipped recipe's name, or a YAML file. It may give the protocol, methods, seeds, tasks and grid.
        set: as for `train`.
        overwrite: replace the study in `out`.
        dry_run: write nothing, and give the number of runs and an estimate of their time in `metrics["dry_run"]`.
        settings: as for `train`. `labeled` and `test` narrow the tasks.
    """
    if "method" in merge(settings, set or {}):
        raise UsageError("A study has no single method. List them in --methods.")
    base = load_recipe(recipe)
    resolved, module = _resolve(base, backbone, settings | {"adapt": adapt}, set)
    inherited = base.design.model_dump()
    if protocol not in (None, base.design.protocol):
        inherited["tasks"] = ()
    given = _given(protocol=protocol, methods=methods, seeds=seeds, tasks=tasks, grid=grid)
    design = parse(Design, inherited | given, "--")
    needs = _given(cpus=ray_cpus, gpus=ray_gpus, workers=ray_workers)
    if needs and not ray:
        raise UsageError(f"--ray-{next(iter(needs))} only applies on Ray. Add --ray.")
    cluster = parse(Resources, needs | {"address": "local" if ray is True else ray}, "--ray-") if ray else None
    executor = Executor(base.notes.data if data is None else data, resolved, module, absolute=bool(ray))
    return execute_study(executor, design, base, Path(out), cluster, overwrite, dry_run)


def _resolve(
    recipe: Recipe, backbone: PathLike | nn.Module | None, flags: Mapping[str, Any], overrides: Mapping[str, Any] | None
) -> tuple[Settings, nn.Module | None]:
    """Defaults give way to the recipe, that to flags, and those to `--set`."""
    module = backbone if isinstance(backbone, nn.Module) else None
    named = {"backbone": backbone if module is None else None}
    described = {"effort": "fast" if any(recipe.settings.values()) else None}
    return parse(Settings, merge(described, recipe.settings, flags, named, overrides or {})), module


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
