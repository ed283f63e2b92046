"""How a job becomes a network, its data and a `Context`."""

import math
from dataclasses import dataclass

import torch

from farshore.features.reader import Reader, to_device
from farshore.features.store import Store
from farshore.machine import gigabytes, reseed
from farshore.methods.base import Stage
from farshore.methods.combine import combine, objective, reads_unlabeled
from farshore.methods.context import Context
from farshore.models.network import Network
from farshore.nn.layers import Standardize
from farshore.nn.tensors import stack
from farshore.training.device_store import DeviceStore
from farshore.training.group import Group
from farshore.training.job import Job
from farshore.training.pools import Feed, StorePool

_CPU = torch.device("cpu")
_STANDARDIZE_SAMPLES = 20_000


@dataclass
class Assembly:
    run: Context
    feed: Feed
    train: Store
    validation: Store
    unlabeled: Store

    def load(self) -> None:
        """Bring the data into memory, and fit what depends on it."""
        budget = gigabytes("FARSHORE_MEMORY_GB", 1.5)
        verb = "Computing features of" if self.train.reader.frozen else "Reading"
        stores = {"training": self.train, "validation": self.validation}
        if len(self.unlabeled) and reads_unlabeled(self.run.methods):
            stores["unlabeled"] = self.unlabeled
        for role, store in stores.items():
            budget -= store.load(f"{verb} {role} samples", budget)
        if isinstance(standardize := self.run.net.standardize, Standardize):
            rows = torch.arange(0, len(self.train), math.ceil(len(self.train) / _STANDARDIZE_SAMPLES))
            standardize.fit(stack(self.train.samples(rows)).to(self.run.device))


def assemble(job: Job, group: Group) -> Assembly:
    """Build the network, the methods and the plan. It reads no sample, so what cannot work is refused early."""
    settings, classes = job.settings, len(job.modality.target.names)
    assert settings.batch_size and settings.epochs
    methods = combine(settings.method, settings)
    reseed(_CPU, settings.seed, "network")
    net = Network(job.backbone.cpu(), classes)
    reader = Reader(job.modality, job.backbone, group.device)
    train, validation = DeviceStore(job.train, reader, True), DeviceStore(job.validation, reader, True)
    unlabeled = DeviceStore(job.unlabeled, reader, False)
    feed = Feed(group, max(2, math.ceil(settings.batch_size / group.size)), settings.seed)
    run = Context(
        net=net,
        methods=methods,
        labeled=StorePool("labeled", train, feed),
        unlabeled=StorePool("unlabeled", unlabeled, feed),
        traits=job.modality.traits,
        batch_size=feed.batch_size,
        steps_for=lambda samples: math.ceil(samples / (feed.batch_size * group.size)),
        perturb=reader.perturb,
        target=job.target,
        class_weight=None,
        device=group.device,
    )
    feed.evaluating = run.evaluating
    if settings.class_balance:
        batches = (train.targets(rows) for rows in train.chunks(torch.arange(len(train))))
        weights = job.target.loss_weights((each for each in batches if each is not None), settings.class_balance)
        run.class_weight = None if weights is None else weights.to(group.device)

    # Each hook has a seed of its own, so adding a method leaves the others' initial weights as they were.
    for method in methods:
        reseed(_CPU, settings.seed, "edit", method.name)
        method.edit(run)
    for method in methods:
        reseed(_CPU, settings.seed, "head")
        net.head = method.head(run) or net.head
    for method in methods:
        reseed(_CPU, settings.seed, "build", method.name)
        method.build(run)
    plan = [Stage("train", settings.epochs, run.steps_for(len(train)), best_after=job.best_after)]
    first = objective(methods)
    for method in [first, *(method for method in methods if method is not first)]:
        plan = method.stages(plan, run)
    run.plan = plan

    for module in (net, *methods):
        to_device(module, group.device)
    return Assembly(run, feed, train, validation, unlabeled)
