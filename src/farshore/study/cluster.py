"""A study's runs on Ray: an instance of its own on this machine, or a cluster."""

import logging
import os
import shutil
import signal
import socket
import tempfile
import threading
import uuid
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from pydantic import Field

from farshore.console import log
from farshore.errors import UsageError
from farshore.files import write_bytes
from farshore.settings import Options, Settings
from farshore.storage.folder import RunFolder, link
from farshore.study import worker
from farshore.study.executor import Executor, PlannedRun, RunResult

_RETRIES = 3
_LOCAL = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On every system, this keeps Ray's processes on loopback.
    "RAY_worker_niceness": "0",  # Ray's default starves the runs on a busy machine.
}


class Resources(Options):
    """The options whose flags start with `--ray`."""

    address: str = "local"
    cpus: int = Field(1, ge=1)
    """For each run, which computes on as many threads."""
    gpus: float | None = Field(None, ge=0)
    """For each run; by default `devices` if Ray has any and the device allows it."""
    workers: int | None = Field(None, ge=1)
    """The most runs at a time."""


@dataclass
class Cluster:
    resources: Resources
    gpus: float
    slots: int
    """The runs that fit at a time."""

    @classmethod
    @contextmanager
    def joined(cls, resources: Resources, settings: Settings) -> Iterator["Cluster"]:
        with _session(resources) as ray:
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            cpus, gpus = resources.cpus, resources.gpus
            if gpus is None:
                offered = settings.device == "auto" and any(node.get("GPU") for node in nodes)
                gpus = settings.devices if offered or settings.device == "cuda" else 0
            if not gpus and settings.device == "cuda":
                raise UsageError("--device cuda needs a GPU, and a run gets none. Set --ray-gpus 1.")
            if gpus > 1 and gpus % 1:
                raise UsageError(f"--ray-gpus is a share of one GPU or a whole number, not {gpus:g}.")
            slots = sum(
                int(min(node.get("CPU", 0) / cpus, node.get("GPU", 0) / gpus if gpus else float("inf")))
                for node in nodes
            )
            if not slots:
                lack = f"No machine of Ray's has {cpus} CPUs and {gpus:g} GPUs for a run."
                if resources.address == "local":
                    raise UsageError(f"{lack} Lower --ray-cpus or --ray-gpus.")
                log.warning("%s The study waits until one joins.", lack)
            slots = max(min(slots, resources.workers or slots), 1)
            log.info("Ray: %d runs at a time, each with CPUs: %d, GPUs: %g.", slots, cpus, gpus)
            yield cls(resources, gpus, slots)

    def attempt(
        self, executor: Executor, runs: list[PlannedRun], out: Path
    ) -> Generator[tuple[PlannedRun, RunResult], None, None]:
        """Yield each run as it ends; its folder is then in `out`."""
        import ray

        shared = _pack(executor, runs, self.resources.cpus)
        needs = {"num_cpus": self.resources.cpus, "num_gpus": self.gpus}
        # A process that has started CUDA stays on its first GPU, whichever Ray gives it next. So it does one run.
        work = ray.remote(**needs, max_retries=_RETRIES, num_returns=2, max_calls=int(self.gpus > 0))(worker.work)
        waiting = deque(runs)
        running: dict[Any, tuple[PlannedRun, Any]] = {}
        try:
            while waiting or running:
                while waiting and len(running) < (self.resources.workers or len(runs)):
                    planned = waiting.popleft()
                    delivery, frozen = work.remote(shared, _portable(planned, self.gpus))
                    running[delivery] = planned, frozen
                for ready in ray.wait(list(running), timeout=1)[0]:
                    planned, frozen = running.pop(ready)
                    try:
                        outcome = _unpack(ray.get(ready), frozen, planned, out)
                    except ray.exceptions.RayError as error:
                        cause = getattr(error, "cause", error)
                        outcome = RunResult(0.0, f"{type(cause).__name__}: {str(cause).strip()}")
                    yield planned, outcome
        finally:
            with suppress(ray.exceptions.RayError):
                for delivery in running:
                    ray.cancel(delivery, force=True)
                _tidy(shared.token)


@contextmanager
def _session(resources: Resources) -> Iterator[Any]:
    """Ray, connected. A session that the caller has opened is used as it is, and left open."""
    if find_spec("ray") is None:
        raise UsageError("--ray needs Ray. Install it with: pip install ray")
    local = resources.address == "local"
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, _LOCAL if local else {}))
        import ray

        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
            if local:
                # Ray may have read these on an earlier import. The second would copy a `uv run` project to workers.
                off: dict[str, Any] = {"ENABLE_RAY_CLUSTER": False, "RAY_ENABLE_UV_RUN_RUNTIME_ENV": False}
                stack.enter_context(mock.patch.multiple("ray._private.ray_constants", create=True, **off))
                # Even with no dashboard and no usage statistics, this server asks cloud metadata hosts where it runs.
                stack.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
                cpus = resources.workers and resources.workers * resources.cpus
                options |= {"include_dashboard": False, "_node_ip_address": "127.0.0.1", "num_cpus": cpus}
            handler = signal.getsignal(signal.SIGTERM)
            try:
                _check_reachable(resources.address)
                ray.init(resources.address, **options)
            except (OSError, ValueError, RuntimeError) as error:
                raise UsageError(f"Cannot use Ray at '{resources.address}' ({error}). Check --ray.") from None
            finally:
                if threading.current_thread() is threading.main_thread():  # Ray puts in a handler of its own.
                    signal.signal(signal.SIGTERM, handler)
        yield ray


def _check_reachable(address: str) -> None:
    """Fail at once where nothing listens; Ray itself would retry for many minutes."""
    place = urlsplit(address if "://" in address else f"//{address}")
    if place.port is not None:
        socket.create_connection((place.hostname, place.port), timeout=10).close()


def _pack(executor: Executor, runs: list[PlannedRun], threads: int) -> worker.SharedInputs:
    import ray

    for planned in runs:
        executor.workspace(planned.settings)
    packed = ray.put(ray.cloudpickle.dumps(replace(executor, data=None)))
    plugins = [Path(path).read_bytes() for path in runs[0].settings.plugins]
    return worker.SharedInputs(f"farshore-{uuid.uuid4().hex}", packed, plugins, threads)


def _portable(planned: PlannedRun, gpus: float) -> PlannedRun:
    """Workers have another working folder, and Ray hides no GPU from one that asked for none."""
    changes = {"device": "cpu"} if planned.settings.device == "auto" and not gpus else {}
    if planned.settings.backbone and (backbone := Path(planned.settings.backbone).expanduser()).is_dir():
        changes["backbone"] = os.path.abspath(backbone)
    return replace(planned, settings=planned.settings.model_copy(update=changes))


def _unpack(delivery: worker.RunFiles, frozen: Any, planned: PlannedRun, out: Path) -> RunResult:
    import ray

    for warning in delivery.warnings:
        log.warning("%s", warning)
    if delivery.outcome.error is None:
        folder, files = RunFolder(out / planned.path), dict(delivery.files)
        metrics = files.pop(folder.metrics.name)
        folder.clear()
        if delivery.frozen:
            if not (shared := out / "shared" / "backbones" / delivery.frozen).is_file():
                write_bytes(shared, ray.get(frozen))
            link(shared, folder.frozen)
        write_bytes(folder.config, files.pop(folder.config.name))
        config = folder.read_config()
        own = planned.settings.model_dump(include={"plugins", "backbone", "device"})
        folder.write_config(replace(config, settings=config.settings.model_copy(update=own)))
        for name, content in files.items():
            write_bytes(folder.path / name, content)
        write_bytes(folder.metrics, metrics)
    return delivery.outcome


def _tidy(token: str) -> None:
    """Remove the study's scratch folder from each machine that may have one."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    # Nested, so that Ray sends its code and a fresh worker need not import PyTorch for it.
    @ray.remote(num_cpus=0, max_retries=0)
    def tidy() -> None:
        shutil.rmtree(os.path.join(tempfile.gettempdir(), token), ignore_errors=True)

    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in ray.nodes() if node["Alive"]]
    calls = [tidy.options(scheduling_strategy=place).remote() for place in places]
    ray.wait(calls, num_returns=len(calls), timeout=30)
