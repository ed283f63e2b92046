"""Runs the loop in this process or in several, and hands back the trained network."""

import copy
import logging
import pickle
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from farshore.console import log
from farshore.errors import TrainingError, UsageError
from farshore.features.cache import weights_digest
from farshore.models.network import Network
from farshore.plugins import load_plugins
from farshore.storage.tensor_file import load_tree, save_tree
from farshore.training.group import Group
from farshore.training.job import Job
from farshore.training.loop import Loop
from farshore.training.processes import check_devices, run_in_processes
from farshore.training.signals import deferred_stop

_FORWARDED_ERRORS: dict[str, type[BaseException]] = {
    kind.__name__: kind for kind in (KeyboardInterrupt, TrainingError, UsageError)
}


@dataclass
class Trained:
    net: Network
    samples_per_second: float


def make_loop(job: Job) -> Loop:
    """A loop for this process alone. Making one refuses whatever the methods cannot do."""
    if job.settings.devices > 1:  # Each process will edit a backbone of its own.
        job = replace(job, built=copy.deepcopy(job.backbone))
    check_devices(job.settings.devices, job.device)
    return Loop(job, Group(job.device))


def train(job: Job, loop: Loop) -> Trained:
    if job.settings.devices == 1:
        return _finish(loop)
    with tempfile.TemporaryDirectory() as scratch, deferred_stop(forward=True):
        # Through a file: as arguments, tensors would be put in memory that all processes share and write to.
        (Path(scratch) / "job").write_bytes(pickle.dumps(job))
        run_in_processes(partial(_worker, scratch=Path(scratch), level=log.level), job.settings.devices, job.device)
        result = load_tree(Path(scratch) / "result")
    if "error" in result:
        raise _FORWARDED_ERRORS[result["error"]](result["message"])
    net = Network.restore(job.backbone, result["network"])
    net.load_state_dict(result["weights"], strict=False)
    return Trained(net.to(job.device), result["speed"])


def _finish(loop: Loop) -> Trained:
    loop.fit()
    net = loop.run.net
    net.strip()
    return Trained(net, (loop.feed.fetched or len(loop.job.train)) / max(loop.state.seconds, 1e-9))


def _worker(group: Group, scratch: Path, level: int) -> None:
    log.setLevel(logging.ERROR if group.rank else level)
    job: Job = pickle.loads((scratch / "job").read_bytes())
    load_plugins(job.settings.plugins)
    result: dict[str, Any]
    try:
        trained = _finish(Loop(job, group))
        if len(set(group.gather(weights_digest(trained.net)))) > 1:
            raise TrainingError(f"The processes ended with different weights under {job.settings.method}.")
        net = trained.net
        result = {"network": net.describe(), "weights": net.changing_state(), "speed": trained.samples_per_second}
    except (KeyboardInterrupt, TrainingError, UsageError) as error:
        result = {"error": type(error).__name__, "message": str(error)}
    if group.rank == 0:
        save_tree(scratch / "result", result)
