import json

import pytest

import farshore
from farshore.methods import registry
from farshore.storage.folder import RunFolder

WITNESS = """
import json, pathlib, torch
from farshore.methods import Method, register

@register
class Witness(Method):
    name = "witness"

    def view(self, batch, run):
        self.state.setdefault("rows", batch.rows.tolist())
        return batch

    def on_step_end(self, run):
        self.state.setdefault("sums", []).append(sum(w.double().sum().item() for w in run.weights().values()))

    def on_stage_end(self, run):
        pathlib.Path(__file__).with_name(f"rank{torch.distributed.get_rank()}.json").write_text(json.dumps(self.state))
"""


@pytest.mark.parametrize(("method", "modality"), [("mad+dsbf", "table")])
def test_two_processes_keep_equal_weights_and_count_each_sample_once(toy, tmp_path, monkeypatch, method, modality):
    monkeypatch.setattr(registry.METHODS, "members", dict(registry.available()))
    plugin = tmp_path / "witness.py"
    plugin.write_text(f"{WITNESS}# {tmp_path}\n")
    settings = toy(modality) | {"unlabeled": "u,v", "validation_fraction": 0.25, "device": "cpu", "devices": 2}
    run = farshore.train(**settings, method=f"{method}+witness", plugins=plugin, out=tmp_path / "run")
    first, second = (json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in (0, 1))
    assert first["sums"] == second["sums"] and len(set(first["sums"])) == len(first["sums"]) > 5
    assert len(set(first["rows"] + second["rows"])) == 8
    counts = {record["count"] for record in RunFolder(run.path).read_log() if record["event"] == "validation"}
    assert counts == {run.metrics["samples"]["validation"]} == {5}
    assert farshore.load(run.path).evaluate(settings["data"], "t")["test"]["t"] == run.metrics["test"]["t"]
