import torch

from farshore.testing import toy_context


def challenge(**settings):
    run = toy_context("rsc", "table", batch_size=9, **settings)
    batch = run.labeled.draw()
    features = 0.1 + torch.rand(9, run.net.width, generator=torch.Generator().manual_seed(0))
    return run, batch.y, features, run.methods[0].features(features, batch, run)


def test_the_strongest_features_are_muted_where_that_hurts_most():
    run, labels, features, result = challenge(**{"rsc.features": 0.25})
    muted, falls = features.clone(), []
    for row, label in enumerate(labels):
        muted[row, run.net.head.layer.weight[label].argsort(descending=True)[: run.net.width // 4]] = 0
        before, after = (run.net.head(x[row, None]).softmax(1)[0, label].item() for x in (features, muted))
        falls.append(before - after)
    for row, fall in enumerate(falls):
        assert torch.equal(result[row], (muted if fall >= sorted(falls)[-3] else features)[row])
    assert all(parameter.grad is None for parameter in run.net.parameters())


def test_muting_nothing_is_plain_training():
    _, _, features, result = challenge(**{"rsc.features": 0})
    assert torch.equal(result, features)
