import pytest
import torch
from stepping import apply, pin, warnings_of
from torch.nn import functional as F

from farshore.errors import UsageError
from farshore.methods.dsbf import WeightNormalized, aligned_rows
from farshore.nn.bias_filtering import information_loss
from farshore.nn.classifier import Classifier
from farshore.settings import Settings, parse
from farshore.study.recipe import load_recipe, names
from farshore.testing import toy_context
from farshore.training.optimizer import lr_factor

A, B, C = {"backbone", "neck"}, {"projectors"}, {"head", "attention"}


def second_stage(name="dsbf", options=(), **settings):
    run = toy_context(name, **settings, **{f"dsbf.{key}": value for key, value in dict(options).items()})
    run.stage_number = 1
    run.methods[-1].on_epoch_start(run)
    return run, run.methods[-1]


def moves(run, method):
    return [apply(update, run) for update in method.updates(run)]


def test_the_first_stage_is_plain_training():
    run = toy_context("dsbf")
    assert moves(run, run.methods[0]) == [{"backbone", "neck", "head"}]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [A, A, B, C]),
        ({"name": "mad+dsbf"}, [A, A, B, C]),
        ({"unlabeled": "u"}, [A, B, C]),
        ({"unlabeled": "b,u,v"}, [A, A, A, B, C]),
        ({"labeled": "a,b,u", "unlabeled": ()}, [A, A, B, C]),
        ({"options": {"debias": False}}, [B, C]),
        ({"options": {"calibrate": False}}, [A, A]),
        ({"options": {"attention": False}}, [A, A, B, {"head"}]),
        ({"options": {"labeled_weight": 0}}, [A, A, B, C]),
    ],
)
def test_each_step_moves_only_its_own_parameters(settings, expected):
    assert moves(*second_stage(**settings)) == expected


def test_with_mad_only_the_general_branch_is_calibrated():
    run, method = second_stage("mad+dsbf")
    branches = run.net.head.layer
    general, biased = branches.general.weight.clone(), branches.biased.weight.clone()
    moves(run, method)
    assert torch.equal(branches.biased.weight, biased)
    assert not torch.equal(branches.general.weight, general)


@pytest.mark.parametrize(
    ("settings", "weight", "labeled_weight"),
    [
        ({}, 1, 1),
        ({"options": {"labeled_weight": 0}}, 1, 0),
        ({"options": {"lambda": 2, "labeled_weight": 0.5}}, 2, 0.5),
        ({"labeled": "a,b", "unlabeled": ()}, 1, 1),
    ],
)
def test_step_a_matches_its_formula(settings, weight, labeled_weight):
    run, method = second_stage(**settings)
    run.net.eval()
    pool = run.unlabeled.domains[0] if len(run.unlabeled) else run.labeled.domains[1]
    batch, labeled = pin(pool, torch.tensor([4, 0, 3])), pin(run.labeled)
    labels = method.state["labels"][0][[4, 0, 3]] if batch.y is None else batch.y
    logits = run.net(batch.x)
    expected = weight * (information_loss(logits) + F.cross_entropy(logits, labels))
    expected += labeled_weight * F.cross_entropy(run.net(labeled.x), labeled.y)
    torch.testing.assert_close(next(method.updates(run)).loss, expected)


def test_steps_b_and_c_match_their_formulas():
    run, method = second_stage(options={"debias": False, "gamma": 3})
    run.net.eval()
    method.attention.alpha.data.fill_(0.5)
    torch.manual_seed(0)
    labels, rows = aligned_rows(method.state["counts"], method.state["by_class"])
    anchor, *others = (p.fetch(r).x for p, r in zip([run.labeled, *run.unlabeled.domains], rows, strict=True))

    def projections():
        return [projector(run.net.backbone(x)) for projector, x in zip(method.projectors, others, strict=True)]

    torch.manual_seed(0)
    updates = method.updates(run)
    update = next(updates)
    torch.testing.assert_close(update.loss, 3 * sum(F.mse_loss(r, run.net.features(anchor)) for r in projections()) / 2)
    apply(update, run, lr=1)
    expected = sum(F.cross_entropy(run.net.head(q), labels) for q in method.attention(torch.stack(projections())))
    torch.testing.assert_close(next(updates).loss, 3 * expected / 2)


@pytest.mark.parametrize(
    ("domains", "classes"), [([[0, 1, 2, 3, 4, 5] * 3] * 2, 4), ([[5, 0, 2, 2, 1], [2, 3, 5, 5, 0], [1, 5, 2]], 2)]
)
def test_aligned_rows_have_one_class_in_every_domain(domains, classes):
    domains = [torch.tensor(each) for each in domains]
    counts = torch.stack([each.bincount(minlength=6) for each in domains])
    for _ in range(10):
        labels, rows = aligned_rows(counts, [each.argsort() for each in domains])
        assert labels.unique(return_counts=True)[1].tolist() == [4] * classes
        assert all(torch.equal(own[chosen], labels) for own, chosen in zip(domains, rows, strict=True))


def test_calibration_is_skipped_with_one_warning_when_no_class_is_shared(monkeypatch):
    given, answers = warnings_of(monkeypatch), iter([0, 1, 0, 1])
    monkeypatch.setattr("farshore.methods.dsbf.cluster", lambda x, _: torch.full((len(x),), next(answers)))
    run, method = second_stage()
    method.on_epoch_start(run)
    assert moves(run, method) == [A, A]
    assert len(given) == 1
    assert run.records[-1]["counts"] == {"u": [9, 0, 0], "v": [0, 5, 0]}


def test_the_second_stage_passes_over_the_first_unlabeled_domain():
    first, second = toy_context("dsbf").plan
    assert first.keep == "last"
    assert (second.epochs, second.steps, second.keep, second.supervised) == (first.epochs, 2, "last", False)
    second = toy_context("dsbf", **{"dsbf.epochs": 7, "dsbf.lr_scale": 0.1}).plan[1]
    assert (second.epochs, second.lr_scale) == (7, 0.1)
    assert toy_context("dsbf", epochs=100).plan[1].epochs == 20
    assert len(toy_context("dsbf", **{"dsbf.debias": False, "dsbf.calibrate": False}).plan) == 1


@pytest.mark.parametrize(("rounds", "plan"), [(20, (20, 1)), (5, (5, 4)), (100, (20, 1))])
def test_more_rounds_of_pseudo_labels_take_no_more_steps(rounds, plan):
    second = toy_context("dsbf", **{"dsbf.epochs": 10, "dsbf.rounds": rounds}).plan[1]
    assert (second.epochs, second.steps) == plan


def test_the_first_pseudo_labels_can_use_each_domains_own_statistics(monkeypatch):
    given = []
    monkeypatch.setattr("farshore.methods.dsbf.cluster", lambda x, p: given.append(x) or p.argmax(1))
    run = toy_context("dsbf", "image", tune="all", image_size=40, **{"dsbf.own_statistics": True})
    before = {name: value.clone() for name, value in run.weights().items()}
    run.stage_number = 1
    for run.step in 0, 1:
        run.methods[0].on_epoch_start(run)
    torch.testing.assert_close(run.weights(), before, rtol=0, atol=0)

    _, first_round, _, second_round = given  # Of the domain v, which fits into one batch.
    x = pin(run.unlabeled.domains[1]).x
    torch.testing.assert_close(second_round, run.net.eval().features(x))
    norms = torch.nn.ModuleList(layer for layer in run.net.modules() if isinstance(layer, torch.nn.BatchNorm2d))
    for layer in norms.train():
        layer.momentum = 1.0
    run.net.features(x)
    norms.eval()
    torch.testing.assert_close(first_round, run.net.features(x), atol=1e-4, rtol=0)
    assert (first_round - second_round).abs().max() > 0.1


def test_the_classifiers_step_normalizes_each_domain_by_its_own_batch():
    run = toy_context("dsbf", "image", tune="all", image_size=40, **{"dsbf.debias": False})
    run.stage_number, method, passes = 1, run.methods[0], []
    run.set_mode(True)
    pools = [run.labeled, *run.unlabeled.domains]
    method.state.update(counts=torch.tensor([[4, 0, 0]] * 3), by_class=[torch.arange(len(pool)) for pool in pools])
    norm = next(layer for layer in run.net.modules() if isinstance(layer, torch.nn.BatchNorm2d))
    norm.register_forward_pre_hook(lambda layer, inputs: passes.append((layer.training, len(inputs[0]))))
    moves(run, method)
    assert passes == [(False, 12), (True, 4), (True, 4)]


@pytest.mark.parametrize("epochs", [4, 6, 20, 30])
@pytest.mark.filterwarnings("ignore:Detected call of")
def test_the_rate_drops_where_a_scheduler_that_steps_before_each_epoch_drops_it(epochs):
    stage = toy_context("dsbf", **{"dsbf.epochs": epochs}).plan[1]
    scheduler = torch.optim.lr_scheduler.StepLR(torch.optim.SGD([torch.zeros(1)], lr=1), int(0.8 * epochs))
    for epoch in range(epochs):
        scheduler.step()
        for step in range(epoch * stage.steps, (epoch + 1) * stage.steps):
            factor = lr_factor(stage.schedule, 0, step, stage.length, stage.drop_at)
            assert factor == pytest.approx(scheduler.get_last_lr()[0])


@pytest.mark.parametrize("name", [name for name in names() if name.startswith("dsbf")])
def test_the_recipes_keep_the_papers_second_stage(name):
    options = parse(Settings, load_recipe(name).settings).options["dsbf"]
    assert (options["labeled_weight"], options["lambda"], options["share"]) == (0, 1, 1)


@pytest.mark.parametrize(("options", "share"), [({}, 0.5), ({"share": 0.25}, 0.25), ({"share": 1}, 1)])
def test_the_kept_weights_lie_between_the_two_stages(options, share):
    run, method = second_stage(options=options)
    method.on_stage_start(run)
    first = {name: value.clone() for name, value in run.weights().items()}
    moves(run, method)
    second = {name: value.clone() for name, value in run.weights().items()}
    method.on_stage_end(run)
    moved = [name for name in first if first[name].is_floating_point() and not torch.equal(first[name], second[name])]
    assert moved
    for name in moved:
        torch.testing.assert_close(run.weights()[name], (1 - share) * first[name] + share * second[name])


def test_one_domain_alone_is_refused():
    with pytest.raises(UsageError, match="--unlabeled"):
        toy_context("dsbf", unlabeled=())


@torch.no_grad()
def test_the_weight_normalized_head_is_saved_as_a_plain_one():
    head, x = WeightNormalized(Classifier(4, 3)), torch.randn(5, 4)
    head.length.copy_(torch.tensor([1.0, 2.0, 3.0]))
    plain = head.classifier()
    assert type(plain) is Classifier
    torch.testing.assert_close(plain.weight.norm(dim=1), head.length)
    torch.testing.assert_close(plain(x), head(x))
