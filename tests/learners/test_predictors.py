"""What every kind of predictor promises, and a learner that brings a kind of its own."""

import numpy as np
import pandas as pd
import pytest
import torch

import farshore
from farshore.data.read import read_index
from farshore.learners import Learner
from farshore.learners.base import LEARNERS
from farshore.nn.site_correction import SiteCorrection
from farshore.predictors import Outputs, Predictor
from farshore.predictors.base import PREDICTORS
from farshore.predictors.corrected import CorrectedPredictor
from farshore.predictors.ensemble import Ensemble
from farshore.predictors.stored import load_predictor, save_predictor
from farshore.settings import Settings
from farshore.storage.folder import RunFolder


class Neighbour(Predictor):
    name = "neighbour"

    def batches(self, index):
        rows = self.modality.inputs(self.modality.decode(index))
        distances = torch.cdist(rows, self.centres, compute_mode="donot_use_mm_for_euclid_dist")
        yield Outputs(np.arange(len(index)), -distances, rows)

    def save(self, folder, shared):
        self.modality.save(folder.preprocess)
        return {"centres": self.centres.tolist()}

    @classmethod
    def load(cls, folder, description, modality, device):
        modality.restore(folder.preprocess)
        loaded = cls(modality, device)
        loaded.centres = torch.tensor(description["centres"])
        return loaded


class Centres(Learner):
    name = "centres"

    def fit(self, job):
        model = Neighbour(job.modality, job.device)
        rows, labels = job.modality.inputs(job.modality.decode(job.train)), job.modality.targets(job.train)
        model.centres = torch.stack([rows[labels == label].mean(0) for label in labels.unique()])
        return model


@pytest.fixture(scope="module")
def table(toy):
    """With another model's answers."""
    rows = pd.read_csv(toy("table")["data"])
    chances = np.random.default_rng(0).dirichlet(np.ones(3), len(rows))
    return rows.assign(**dict(zip(("ant", "bee", "cow"), chances.T, strict=True)))


@pytest.fixture(scope="module")
def models(toy, table, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LEARNERS, "members", LEARNERS.available() | {"centres": Centres})
        patch.setattr(PREDICTORS, "members", PREDICTORS.available() | {"neighbour": Neighbour})
        found = {}
        for kind, method, report in (("network", "erm", False), ("neighbour", "centres", True)):
            run = farshore.train(**toy("table") | {"report": report}, method=method, out=tmp_path_factory.mktemp(kind))
            assert (run.path / "report.html").is_file() == report
            found[kind] = farshore.load(run.path)._model
        wrapped = farshore.wrap(
            "columns:ant,bee,cow", table, labeled="a", report=False, out=tmp_path_factory.mktemp("w")
        )
        correction = SiteCorrection(found["network"].net.width, 3, "softmax")
        correction.share.fill_(0.5)
        correction.weight.copy_(torch.linspace(-1, 1, correction.weight.numel()).view_as(correction.weight))
        found |= {"wrapped": wrapped._model, "corrected": CorrectedPredictor(found["network"], correction)}
        yield found | {"ensemble": Ensemble([(0.3, found["network"]), (0.5, found["neighbour"])])}


@pytest.mark.parametrize("kind", [*PREDICTORS.available(), "neighbour"])
def test_every_predictor_keeps_the_contract(models, kind, table, tmp_path):
    model, index = models[kind], read_index(table, Settings())
    whole, rows = model.read(index), np.random.default_rng(0).permutation(len(index))[:7]
    assert whole.matrix.shape == (len(index), 3) and len(whole.features) == len(index)
    torch.testing.assert_close(model.read(index.take(rows)).matrix, whole.matrix[rows])
    save_predictor(model, folder := RunFolder(tmp_path))
    folder.config.write_text("format: 2\n")
    assert {path.suffix for path in tmp_path.rglob("*") if path.is_file()} <= {".json", ".safetensors", ".yaml"}
    loaded = load_predictor(folder)
    assert torch.equal(loaded.answers(loaded.read(index).matrix), model.answers(whole.matrix))


def test_an_ensemble_is_the_weighted_mean_of_answers(models, toy):
    index, ensemble = read_index(toy("table")["data"], Settings()), models["ensemble"]
    first, second = (models[kind].answers(models[kind].read(index).matrix) for kind in ("network", "neighbour"))
    constant = torch.tensor(ensemble.target.constant).softmax(0)
    torch.testing.assert_close(
        ensemble.answers(ensemble.read(index).matrix), 0.3 * first + 0.5 * second + 0.2 * constant
    )
    outputs = [member.read(index).matrix for _, member in ensemble.members]
    only_network = ensemble.blend(outputs, torch.tensor([[0.0, 1.0]]).expand(len(index), 2))
    torch.testing.assert_close(ensemble.answers(only_network), 0.8 * first + 0.2 * constant)
