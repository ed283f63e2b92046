"""The functions that `farshore` exports."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from farshore.inference.run import Run
from farshore.runner.claim import check_free
from farshore.runner.execute import execute
from farshore.runner.resolve import check_early
from farshore.runner.workspace import Workspace
from farshore.settings import Settings, merge, parse
from farshore.training.folder import RunFolder

PathLike = str | os.PathLike[str]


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
    module = backbone if isinstance(backbone, nn.Module) else None
    flags = settings | {"backbone": backbone if module is None else None}
    resolved = parse(Settings, merge(flags, set or {}))
    check_early(resolved)
    check_free(RunFolder(Path(out)), resume, overwrite)
    workspace = Workspace.read(data, resolved, module)
    return execute(workspace, resolved, Path(out), resume=resume, overwrite=overwrite, started=started)


def load(run: PathLike, *, device: str = "auto", backbone: nn.Module | None = None) -> Run:
    """Open a finished run. It needs neither the data nor a network.

    Args:
        run: the run's folder.
        device: `auto`, `cpu`, `cuda` or `mps`.
        backbone: only for a run trained on a module of your own class: a fresh one, to take the saved weights.
    """
    return Run(Path(run), device, backbone)
