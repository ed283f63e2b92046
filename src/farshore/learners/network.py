"""Training by gradient, in the one loop."""

from dataclasses import replace

from farshore.learners.base import Learner, register
from farshore.methods.combine import Part
from farshore.predictors.network import NetworkPredictor
from farshore.training.job import Job
from farshore.training.launch import make_loop, train
from farshore.training.loop import Loop


@register
class NetworkLearner(Learner):
    """Trains a network by its methods. It is the learner unless `--method` names another."""

    name = "network"
    loop: Loop | None = None

    @property
    def parts(self) -> list[Part]:
        return list(self.methods)

    def validate(self, job: Job) -> None:
        settings = job.settings.model_copy(update={"method": "+".join(method.name for method in self.methods)})
        self._job = replace(job, settings=settings, built=job.backbone)
        self.loop = make_loop(self._job)

    def fit(self, job: Job) -> NetworkPredictor:
        if self.loop is None:
            self.validate(job)
        assert self.loop
        loop, self.loop = self.loop, None
        trained = train(self._job, loop)
        job.results["train_samples_per_second"] = trained.samples_per_second
        return NetworkPredictor(job.modality, trained.net, job.device)
