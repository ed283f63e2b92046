"""A real Ray instance with two workers."""

import json
import os
import socket
import subprocess
import sys
from dataclasses import make_dataclass
from unittest import mock

import pytest
import torch

import farshore
from farshore.settings import Settings
from farshore.storage.folder import RunFolder
from farshore.study import cluster

PLUGIN = """
import json, os, signal, sys
from pathlib import Path

from farshore.methods import Method, register

NOTES = Path({notes!r})


@register
class Fragile(Method):
    "Plain training, but the first worker to get part-way dies."

    name = "fragile"

    def on_step_end(self, run):
        if "RAY_JOB_ID" not in os.environ or run.total_step != 4:
            return
        import ray

        logs = Path(ray._private.worker._global_node.get_logs_dir_path())
        facts = [__file__, ray.util.get_node_ip_address(), (logs / "raylet.out").exists()]
        (NOTES / f"{{os.getpid()}}.json").write_text(json.dumps([*facts, (logs / "dashboard.log").exists()]))
        try:
            (NOTES / "killed").touch(exist_ok=False)
        except FileExistsError:
            return
        os.kill(os.getpid(), signal.SIGKILL)


@register
class Broken(Method):
    "Always fails."

    name = "broken"

    def on_step_end(self, run):
        raise RuntimeError("as planned")
"""


def test_ray_survives_a_killed_worker_and_gives_the_local_weights(toy, tmp_path, monkeypatch):
    pytest.importorskip("ray")
    monkeypatch.setattr("farshore.methods.registry.METHODS.members", farshore.methods.registry.available())
    given, notes, plugin, scratch = toy("image"), tmp_path / "notes", tmp_path / "mine.py", tmp_path / "scratch"
    notes.mkdir(), scratch.mkdir()
    plugin.write_text(PLUGIN.format(notes=str(notes)))
    flags = {key: given[key] for key in ("backbone", "image_size", "epochs", "batch_size", "labeled")}
    flags |= {"protocol": "single-source", "methods": "fragile,mad,broken", "seeds": 2}
    words = [f"--{key.replace('_', '-')}={value}" for key, value in flags.items()]
    words += ["--plugin", "mine.py", "--set", "report=false", "--out", "ray", "--json", "--ray-workers", "2", "--ray"]
    # In a process of its own, Ray ends with the command whatever happens.
    done = subprocess.run(
        [sys.executable, "-m", "farshore", "compare", str(given["data"]), *words],
        cwd=tmp_path,
        env=os.environ | {"HOME": str(tmp_path), "TMPDIR": str(scratch), "RAY_TMPDIR": "/tmp"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert (done.returncode, done.stderr.splitlines()[-1][:26]) == (1, "Error: 2 of 6 runs failed."), done.stderr
    assert "Ray: 2 runs at a time" in done.stderr
    assert (notes / "killed").exists()
    workers = [json.loads(path.read_text()) for path in notes.glob("*.json")]
    assert len(workers) >= 2
    for source, address, has_logs, has_dashboard in workers:
        assert source.startswith(str(scratch))
        assert (address, has_logs, has_dashboard) == ("127.0.0.1", True, False)
    assert not list(scratch.glob("farshore-*"))

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        local = farshore.compare(given["data"], **flags, plugins=[plugin], report=False, out=tmp_path / "local")
    finally:
        torch.set_num_threads(threads)
    remote = json.loads(done.stdout)
    assert (remote["summary"], remote["failures"]) == (local.metrics["summary"], local.metrics["failures"])
    (frozen,) = (tmp_path / "ray" / "shared" / "backbones").iterdir()
    for run in remote["runs"]:
        theirs, ours = RunFolder(tmp_path / "ray" / run["path"]), RunFolder(local.path / run["path"])
        torch.testing.assert_close(theirs.read_weights(), ours.read_weights(), rtol=0, atol=0)
        assert theirs.frozen.samefile(frozen)
        assert theirs.read_config().settings.plugins == ("mine.py",)


def test_an_address_where_nothing_listens_is_refused(toy, tmp_path):
    pytest.importorskip("ray")
    with socket.socket() as closed, pytest.raises(farshore.UsageError, match="Cannot use Ray at"):
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        farshore.compare(**toy("table"), protocol="single-source", methods="erm", ray=address, out=tmp_path / "study")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("gpus", "max_calls", "device"), [(0, 0, "cpu"), (0.5, 1, "auto"), (1, 1, "auto")])
def test_a_worker_uses_only_the_gpu_that_ray_gave_its_run(gpus, max_calls, device, monkeypatch, tmp_path):
    """Ray is a stand-in here: a worker that has used a GPU must not be reused, and one without must stay off them."""
    ray = mock.MagicMock()
    ray.exceptions.RayError = LookupError
    send = ray.remote.return_value.return_value.remote
    send.side_effect = InterruptedError
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setattr(cluster, "_pack", mock.Mock())
    monkeypatch.setattr(cluster, "_tidy", mock.Mock())
    trial = make_dataclass("Planned", ["settings"])(Settings())
    with pytest.raises(InterruptedError):
        next(cluster.Cluster(cluster.Resources(), gpus, 1).attempt(None, [trial], tmp_path))
    assert (ray.remote.call_args.kwargs["max_calls"], send.call_args.args[1].settings.device) == (max_calls, device)
