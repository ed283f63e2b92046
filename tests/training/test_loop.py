import pytest
import torch
from runs import same_weights

import farshore
from farshore.methods import Method, registry
from farshore.settings import Settings
from farshore.storage.folder import RunFolder
from farshore.storage.tensor_file import load_tree
from farshore.testing import toy_context
from farshore.training.group import Group
from farshore.training.optimizer import Optimizer
from farshore.training.precision import MixedPrecision


def test_each_lap_shows_every_sample_once_in_full_batches():
    pool = toy_context("erm").labeled
    rows = torch.cat([pool.draw().rows for _ in range(len(pool))]).view(8, len(pool))
    assert all(sorted(lap.tolist()) == list(range(len(pool))) for lap in rows)
    assert len({tuple(lap.tolist()) for lap in rows}) == 8


def test_labeled_domains_share_each_batch_equally():
    pool = toy_context("erm", labeled="a,b,u").labeled
    counts = torch.stack([pool.draw().domain.bincount() for _ in range(3)])
    assert counts.sum(1).tolist() == counts.sum(0).tolist() == [8, 8, 8]


def test_balanced_accuracy_weighs_classes_alike():
    run = toy_context("erm", metric="balanced-accuracy")
    assert (run.class_weight * run.labeled.labels.bincount()).tolist() == pytest.approx([len(run.labeled) / 3] * 3)


def test_another_seed_gives_other_weights(toy, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        farshore.train(**toy("table"), seed=seed, out=tmp_path / name)
    assert same_weights(tmp_path / "a", tmp_path / "b") and not same_weights(tmp_path / "a", tmp_path / "c")


def test_the_best_validation_is_kept_and_mads_first_stage_is_not_a_candidate(toy, tmp_path):
    run = farshore.train(**toy("table") | {"epochs": 8}, method="mad", lr=0.3, set={"mad.stage1": 0.5}, out=tmp_path)
    log = RunFolder(tmp_path).read_log()
    validations = [record for record in log if record["event"] == "validation"]
    assert [record["epoch"] for record in validations] == [5, 6, 7, 8]
    best = max(validations, key=lambda record: (record["score"], -record["loss"]))
    assert next(record["kept_step"] for record in log if record["event"] == "kept") == best["step"]
    assert run.metrics["validation"] == best["score"]


def test_a_nan_loss_names_the_step_and_keeps_the_checkpoint(toy, tmp_path, monkeypatch):
    class Explodes(Method):
        name = "explodes"

        def extra_loss(self, out, run):
            return out.loss * torch.nan if run.step == 4 else None

    monkeypatch.setitem(registry.METHODS.members, "explodes", Explodes)
    with pytest.raises(farshore.TrainingError, match=r"step 5\..*lr=.*last good checkpoint"):
        farshore.train(**toy("table"), method="explodes", out=tmp_path)
    state = load_tree(RunFolder(tmp_path).checkpoint)
    assert state["step"] in (3, 4) and all(value.isfinite().all() for value in state["weights"].values())


def test_mixed_precision_trains_in_bfloat16_and_saves_32_bits(toy, tmp_path):
    for bits in ("32", "bf16"):
        farshore.train(**toy("table"), method="mad+dsbf", unlabeled="u", precision=bits, out=tmp_path / bits)
    assert not same_weights(tmp_path / "32", tmp_path / "bf16")
    assert {value.dtype for value in RunFolder(tmp_path / "bf16").read_weights().values()} == {torch.float32}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("modality", ["image", "text", "points", "table"])
def test_a_run_trained_on_cuda_scores_alike_on_the_cpu(toy, tmp_path, modality):
    settings = toy(modality)
    run = farshore.train(**settings, method="mad+dsbf+dsu", unlabeled="u", test="t", device="cuda", out=tmp_path)
    again = farshore.load(tmp_path, device="cpu").evaluate(settings["data"], "t")
    assert again["test_mean"] == pytest.approx(run.metrics["test_mean"], abs=0.2)


def test_sgd_follows_its_formula_in_any_memory_layout_and_for_parameters_that_join_late():
    run = toy_context("erm")
    settings = Settings(optimizer="sgd", lr=0.1, backbone_lr_scale=1, weight_decay=0.01)
    optimizer = Optimizer(run, settings, Group(run.device), MixedPrecision("32", run.device))
    transposed, late = run.net.backbone.blocks[0].body[0].weight, run.net.head.layer.weight
    assert not transposed.is_contiguous()
    expected = {each: (each.detach().clone(), 0) for each in (transposed, late)}
    for moved in [transposed], [transposed, late], [late]:
        gradients = {each: torch.randn(each.shape) for each in moved}
        optimizer.apply(sum((each * gradient).sum() for each, gradient in gradients.items()), moved)
        for each, gradient in gradients.items():
            value, momentum = expected[each]
            momentum = 0.9 * momentum + gradient + 0.01 * value
            expected[each] = value - 0.1 * momentum, momentum
    for each, (value, _) in expected.items():
        torch.testing.assert_close(each.detach(), value)
