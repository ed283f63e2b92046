"""The methods that read unlabeled domains or compare labeled ones. Dropout is off, so that passes repeat."""

import math

import pytest
import torch
from stepping import apply, pin, warnings_of
from torch.nn import functional as F

import farshore
from farshore.errors import UsageError
from farshore.nn.divergence import coral, mmd
from farshore.testing import toy_context

close = torch.testing.assert_close


def midway(name, modality="table", **settings):
    """A run at step 3 of 9 with fixed batches: the run, the method, the labeled batch and the unlabeled inputs."""
    run = toy_context(name, modality, **settings)
    run.step = 3
    run.net.eval()
    run.perturb = lambda x, strong: x * (0.5 if strong else 0.9)
    return run, run.methods[-1], pin(run.labeled), pin(run.unlabeled).x if len(run.unlabeled) else None


def plain(run, batch):
    return F.cross_entropy(run.net(batch.x), batch.y)


def loss_of(method, run):
    return next(method.updates(run)).loss


def gradient(loss, module):
    return torch.autograd.grad(loss, next(module.parameters()), retain_graph=True)[0]


def test_dan():
    run, method, batch, x = midway("dan", **{"dan.weight": 2})
    close(loss_of(method, run), plain(run, batch) + 2 * mmd([run.net.features(batch.x), run.net.features(x)]))


@pytest.mark.parametrize("unlabeled", ["u,v", ()])
def test_coral_compares_each_labeled_domain_and_the_unlabeled_pool(unlabeled):
    run, method, batch, x = midway("coral", labeled="a,b", unlabeled=unlabeled, **{"coral.weight": 100})
    inputs = [batch.x[batch.domain == 0], batch.x[batch.domain == 1], *([x] if unlabeled else [])]
    close(loss_of(method, run), plain(run, batch) + 100 * coral([run.net.features(each) for each in inputs]))


def test_dann_trains_the_adversary_for_and_the_features_against_the_domain_loss():
    run, method, batch, x = midway("dann", labeled="a,b")
    inputs = [batch.x[batch.domain == 0], batch.x[batch.domain == 1], x]
    scores = [method.adversary(run.net.features(each)).log_softmax(1) for each in inputs]
    domain = -sum(score[:, number].mean() for number, score in enumerate(scores)) / 3
    loss, coefficient = loss_of(method, run), 2 / (1 + math.exp(-10 * run.progress)) - 1
    close(gradient(loss, method.adversary), gradient(domain, method.adversary))
    close(gradient(loss, run.net.backbone), gradient(plain(run, batch) - coefficient * domain, run.net.backbone))


@pytest.mark.parametrize(("balance", "joint"), [(0, False), (0.01, True)])
def test_mcd_makes_its_three_kinds_of_update(balance, joint):
    run, method, batch, x = midway("mcd", **{"mcd.balance": balance, "mcd.joint": joint})
    heads = (run.net.head.layer, run.net.head.second)
    passes = []
    run.net.backbone.block(0).register_forward_pre_hook(lambda _, inputs: passes.append(len(inputs[0])))
    steps = [(1, 0, {"backbone", "head"}), (1, -1, {"head"}), *[(0, 1, {"backbone"})] * 4]
    for update, (supervised, sign, moved) in zip(method.updates(run), steps, strict=True):
        assert passes[-1] == len(batch.x) * bool(joint or supervised) + len(x) * bool(joint or sign)
        errors = sum(F.cross_entropy(head(run.net.features(batch.x)), batch.y) for head in heads)
        first, second = (head(run.net.features(x)).softmax(1) for head in heads)
        errors -= balance * sum((each[:, k].mean() + 1e-6).log() / 3 for each in (first, second) for k in range(3))
        close(update.loss, supervised * errors + sign * (first - second).abs().mean())
        assert apply(update, run) == moved
    close(run.net.head.classifier()(run.net.features(x)), run.net(x))


def test_mdd_matches_its_formula_and_leaves_the_head_alone():
    run, method, batch, x = midway("mdd")
    labeled, unlabeled = (
        method.adversary(run.net.features(each)).softmax(1)[torch.arange(len(each)), run.net(each).argmax(1)]
        for each in (batch.x, x)
    )
    disparity = -4 * labeled.log().mean() - (1 - unlabeled + 1e-6).log().mean()
    loss, coefficient = loss_of(method, run), 0.1 * math.tanh(5 * run.progress)
    close(loss, plain(run, batch) + disparity)
    close(gradient(loss, run.net.head), gradient(plain(run, batch), run.net.head))
    close(gradient(loss, run.net.backbone), gradient(plain(run, batch) - coefficient * disparity, run.net.backbone))
    method.adversary[-1].weight.data *= 1e6
    assert gradient(loss_of(method, run), run.net.backbone).isfinite().all()


@pytest.mark.parametrize("modality", ["table", "segmentation"])
def test_mean_teacher_matches_its_formula(modality):
    run, method, batch, x = midway("mean-teacher", modality, **{"mean-teacher.ramp": 1, "mean-teacher.weight": 100})
    method.on_step_end(run)
    teacher = run.net(0.9 * x).softmax(1).detach()
    run.net.head.layer.bias.data[0] += 1
    consistency = (run.net(0.9 * x).softmax(1) - teacher).square().sum(1).mean()
    expected = run.supervised(batch).loss + 100 * math.exp(-5 * (1 - run.progress) ** 2) * consistency
    loss = loss_of(method, run)
    close(loss, expected)
    close(gradient(loss, run.net.head), gradient(expected, run.net.head))


@pytest.mark.parametrize(("decay", "memory", "expected"), [(0, 1, 8), (0.999, 1, 4), (0.5, 1, 5), (0.999, 0.01, 5)])
def test_the_teacher_is_a_warmed_up_average(decay, memory, expected):
    run, method, *_ = midway("mean-teacher", **{"mean-teacher.decay": decay, "mean-teacher.memory": memory})
    for value in (1, 3, 8):
        run.net.head.layer.bias.data.fill_(value)
        method.on_step_end(run)
    assert method.weights(run)["head.layer.bias"].tolist() == pytest.approx([expected] * 3)


def test_fixmatch_divides_by_the_whole_batch():
    run, _, _, x = midway("fixmatch")
    threshold = run.net(0.9 * x).softmax(1).amax(1).quantile(0.5).item()
    run, method, batch, x = midway("fixmatch", **{"fixmatch.threshold": threshold})
    weak, strong = run.net(0.9 * x).softmax(1), run.net(0.5 * x).log_softmax(1)
    terms = [-log_p[p.argmax()] for p, log_p in zip(weak, strong, strict=True) if p.max() >= threshold]
    assert 0 < len(terms) < len(x)
    close(loss_of(method, run), F.cross_entropy(run.net(0.9 * batch.x), batch.y) + sum(terms) / len(x))


@pytest.mark.parametrize(("threshold", "warnings"), [(1, 1), (0, 0)])
def test_fixmatch_warns_if_it_was_never_confident(monkeypatch, threshold, warnings):
    run, method, *_ = midway("fixmatch", **{"fixmatch.threshold": threshold})
    given = warnings_of(monkeypatch)
    assert loss_of(method, run).isfinite()
    method.on_stage_end(run)
    assert sum("fixmatch.threshold" in each for each in given) == warnings


@pytest.mark.parametrize("name", ["fixmatch", "mean-teacher", "mdd"])
def test_an_untrained_head_labels_nothing(name):
    run, method, *_ = midway(f"mad+{name}")
    run.net.head.ready, run.unlabeled.draw = False, None
    method.on_step_end(run)
    assert apply(next(method.updates(run)), run) == {"backbone", "head"}
    assert method.weights(run) is None


def test_ocda_trains_the_domain_encoder_in_its_own_stage_only():
    run, method, *_ = midway("ocda")
    run.set_mode(True)
    encoder, moved = run.net.neck.encoder[0].weight, []
    for run.stage_number in range(3):
        before = encoder.clone()
        method.on_stage_start(run)
        moved.append(([apply(update, run) for update in method.updates(run)], not torch.equal(before, encoder)))
    assert moved == [
        ([{"backbone", "head"}], False),
        ([{"class_adversary"}, {"neck", "decoder"}], True),
        ([{"backbone", "neck", "head", "adversary"}], False),
    ]


def test_ocda_stores_centroids_and_admits_the_nearest_domain_codes_first():
    run, method, batch, x = midway("ocda")
    run.stage_number = 2
    method.on_stage_start(run)
    memory, features = run.net.neck, run.net.backbone(batch.x)
    close(memory.centroids, torch.stack([features[batch.y == label].mean(0) for label in range(3)]))
    centre = F.normalize(memory.code(features)).mean(0)
    order = torch.cosine_similarity(memory.code(run.net.backbone(x)), centre).argsort(descending=True)
    admitted = [method.admitted(progress) for progress in (0, 0.1, 0.4, 0.9)]
    assert [len(rows) for rows in admitted] == [7, 11, 13, 14]
    assert all(torch.equal(rows, order[: len(rows)]) for rows in admitted)


@pytest.mark.parametrize("clusters", [1, 3])
def test_btda_is_dann_plus_an_adversary_for_clusters(clusters):
    run, method, batch, x = midway("btda", **{"btda.clusters": clusters})
    method.on_epoch_start(run)
    labeled, unlabeled = run.net.features(batch.x), run.net.features(x)
    domain = -(method.adversary(labeled).log_softmax(1)[:, 0].mean()) / 2
    domain -= method.adversary(unlabeled).log_softmax(1)[:, 1].mean() / 2
    found = method.state["targets"].argmax(1)
    assert len(found.unique()) == clusters
    if clusters > 1:
        domain += 0.1 * F.cross_entropy(method.cluster_adversary(unlabeled), found)
    expected = plain(run, batch) - math.tanh(5 * run.progress) * domain
    update = next(method.updates(run))
    close(gradient(update.loss, run.net.backbone), gradient(expected, run.net.backbone))
    assert "clustering" in apply(update, run)


def test_mmd_aae_matches_its_formula():
    run, method, batch, _ = midway("mmd-aae", **{"mmd-aae.prior": 0})
    code = run.net.features(batch.x)
    error = F.mse_loss(method.decoder(code), run.net.backbone(batch.x))
    close(loss_of(method, run), plain(run, batch) + 0.1 * error + mmd([code[batch.domain == n] for n in (0, 1)]))


def test_mmd_aae_matches_codes_to_a_laplace_prior():
    run, method, batch, _ = midway("mmd-aae", **{"mmd-aae.mmd": 0, "mmd-aae.reconstruction": 0})
    seen = []
    method.adversary.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    torch.manual_seed(0)
    loss = loss_of(method, run)
    assert [seen[1].abs().mean().item(), seen[1].var().item()] == pytest.approx([1, 2], rel=0.1)
    caught = -method.adversary(run.net.features(batch.x)).log_softmax(1)[:, 0].mean() / 2
    close(gradient(loss, run.net.backbone), gradient(plain(run, batch) - 0.1 * caught, run.net.backbone))


def test_dson_starts_from_the_pretrained_statistics_and_trains_only_the_batchs_branch():
    before = toy_context("erm", "image", tune="all").net.eval()
    run, method, batch, _ = midway("dson", "image", tune="all", **{"dson.mix": 1 - 1e-9})
    close(run.net(batch.x), before(batch.x))
    run.set_mode(True)
    layer = run.net.branched()[0]
    statistics, weight = layer.running_mean.clone(), layer.weight.clone()
    pin(run.labeled, (batch.domain == 1).nonzero()[:, 0])
    apply(next(method.updates(run)), run)
    assert (layer.running_mean != statistics).any(1).tolist() == [False, True]
    assert (layer.weight != weight).any(1).tolist() == [False, True]


@pytest.mark.parametrize(
    ("name", "modality", "settings", "message"),
    [
        ("mmd-aae", "table", {"labeled": "a"}, "two or more labeled"),
        ("mmd-aae+dsbf", "table", {}, "neck"),
        ("mad+mcd", "table", {}, "the head"),
        ("dann+mdd", "table", {}, "the objective"),
        ("mean-teacher+ema", "table", {}, "weights are kept"),
        ("dson+dan", "image", {}, "no branch"),
        ("dson+coral", "image", {}, "no branch"),
        ("dson+dsbf", "image", {}, "each sample's domain"),
    ],
)
def test_what_cannot_work_is_refused(name, modality, settings, message):
    with pytest.raises(UsageError, match=message):
        toy_context(name, modality, **settings)


@pytest.mark.parametrize("name", ["btda", "dann", "mdd"])
@pytest.mark.parametrize("tune", ["head", "last"])
def test_adversaries_warn_over_frozen_features(name, tune, monkeypatch):
    warnings = warnings_of(monkeypatch)
    toy_context(name, "image", tune=tune)
    assert any("no effect on frozen features" in warning for warning in warnings) == (tune == "head")


@pytest.mark.parametrize("tune", ["last", "all"])
def test_adabn_measures_the_trained_norms_on_equal_shares_of_all_domains(tune):
    run = toy_context("adabn", "image", tune=tune, batch_size=6, **{"adabn.batches": 2})
    backbone = run.net.backbone
    norm = next(each for each in backbone.block(backbone.cut).modules() if isinstance(each, torch.nn.BatchNorm2d))
    before = {name: value.clone() for name, value in run.net.state_dict().items()}
    run.methods[0].on_stage_end(run)
    changed = {name for name, value in run.net.state_dict().items() if not torch.equal(value, before[name])}
    assert changed <= run.weights().keys() - dict(run.net.named_parameters()).keys()
    assert norm.training and norm.momentum == 0.1

    seen, pools = [], [run.labeled, *run.unlabeled.domains]
    norm.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    for pool in pools:
        rows = torch.tensor([len(pool) * quarter // 4 for quarter in range(4)])
        run.net.eval()(pool.fetch(rows, augment=False).x)
    close(norm.running_mean, torch.cat(seen).mean((0, 2, 3)))
    close(norm.running_var, sum(torch.cat(seen)[start::2].var((0, 2, 3)) for start in (0, 1)) / 2)


def test_adabn_refuses_a_backbone_without_batchnorm(toy, tmp_path):
    linear = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 24 * 24, 4))
    with pytest.raises(UsageError, match="the blocks that train have none"):
        farshore.train(**toy("image") | {"backbone": linear}, unlabeled="u", method="adabn", out=tmp_path)
