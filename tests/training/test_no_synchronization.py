"""A step never waits for the device. On a CPU, tensors that would live on it are marked and followed."""

import traceback
from types import SimpleNamespace

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.weak import WeakIdKeyDictionary

from farshore.features import reader
from farshore.features.store import Store
from farshore.methods import Method, registry
from farshore.nn import corruptions
from farshore.nn.tensors import send
from farshore.testing.contract import toy_loop
from farshore.training import device_store, pools
from farshore.training.optimizer import Optimizer

READS = {"item", "tolist", "cpu", "numpy", "__bool__", "__int__", "__float__", "__index__"}
DATA_DEPENDENT_SHAPES = {"nonzero", "unique", "unique_consecutive", "masked_select", "bincount", "argwhere"}
METHODS = [name for name, each in registry.available().items() if each.__module__.startswith("farshore.")]


def tensors_in(tree):
    return [each for each in tree_leaves(tree) if isinstance(each, torch.Tensor)]


class SimulatedDevice(TorchFunctionMode):
    """Holds the marked tensors, those made with a `device` and all that is computed from them.

    `faults` lists the calls that would wait for a real device, or mix its tensors with the host's.
    """

    def __init__(self):
        super().__init__()
        self.held, self.faults = WeakIdKeyDictionary(), []

    def mark(self, tree):
        self.held.update(dict.fromkeys(tensors_in(tree), True))
        return tree

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        result, given = function(*args, **kwargs), tensors_in((args, kwargs))
        on_device = [each for each in given if each in self.held]
        if function == torch.Tensor.is_cpu.__get__:
            return not on_device
        names_device = any(isinstance(each, torch.device) for each in (*args, *kwargs.values()))
        if name == "to" and args[0] not in self.held and (on_device or names_device):
            waits, result = "non_blocking" not in kwargs, result.clone()  # `send` names it, and on CUDA sets it.
        elif on_device:
            indices = tensors_in(args[1]) if name == "__getitem__" else []
            waits = name in READS | DATA_DEPENDENT_SHAPES or any(each.dtype == torch.bool for each in indices)
            waits |= any(each.ndim and each not in self.held for each in given)
        elif names_device:
            waits = name in ("tensor", "as_tensor")
        else:
            return result
        if waits:
            frame = next(each for each in reversed(traceback.extract_stack()[:-1]) if "site-packages" not in each[0])
            self.faults.append(f"{name} at {frame.filename}:{frame.lineno}")
        return result.clone() if name == "cpu" else self.mark(result)


def waits_in_a_step(name, modality, monkeypatch, **settings):
    """In the second step of the last stage. The first may do what happens once, such as a round of gud."""
    loop, device = toy_loop(name, modality, **settings), SimulatedDevice()
    run = loop.run
    for each in vars(corruptions).values():  # Tables that earlier tests made are not on this device.
        getattr(each, "cache_clear", list)()
    device.mark([run.class_weight, *([*part.parameters(), *part.buffers()] for part in (run.net, *run.methods))])
    samples = Store.samples
    monkeypatch.setattr(Store, "samples", lambda store, rows: (device.mark(store._samples), samples(store, rows))[1])
    for module in reader, pools:  # On CUDA, this copies from pinned memory and does not wait.
        monkeypatch.setattr(module, "move", lambda found, _: device.mark(tree_map(torch.clone, found)))
    run.stage_number = len(run.plan) - 1
    with device:
        for hook in "on_stage_start", "on_epoch_start":
            loop._hook(hook)
        loop.optimizer = Optimizer(run, loop.job.settings, loop.group, loop.precision)
        run.step = run.stage.length // 2
        loop._step()
        device.faults.clear()
        loop._step()
    return sorted(set(device.faults))


@pytest.mark.parametrize("name", METHODS)
def test_no_method_waits_for_the_device(name, monkeypatch):
    quick = {"gud.steps": 1, "gud.rounds": 1, "m-ada.steps": 1, "m-ada.rounds": 1, "padain.p": 1}
    modality = "table" if registry.available()[name].needs.traits <= {"one-label"} else "image"
    assert not (faults := waits_in_a_step(name, modality, monkeypatch, **quick)), faults


@pytest.mark.parametrize("modality", ["audio", "image", "points", "segmentation", "series", "sparse", "text"])
def test_no_augmentation_waits_for_the_device(modality, monkeypatch):
    assert not (faults := waits_in_a_step("fixmatch", modality, monkeypatch, tune="all")), faults


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x.sum().item(),
        lambda x: x[x > 0],
        lambda x: x[torch.arange(2)],
        lambda x: x + torch.ones(x.shape),
        lambda x: torch.ones(2).to(x.device),
    ],
)
def test_a_method_that_would_wait_or_mix_devices_is_found(monkeypatch, fault):
    class Faulty(Method):
        name = "faulty"

        def extra_loss(self, out, run):
            fault(out.encoded.features)

    monkeypatch.setitem(registry.METHODS.members, "faulty", Faulty)
    assert len(waits_in_a_step("faulty", "table", monkeypatch)) == 1


@pytest.mark.parametrize(("device", "non_blocking"), [("cuda", True), ("mps", False), ("cpu", False)])
def test_only_copies_to_cuda_do_not_wait(device, non_blocking):
    tensor = SimpleNamespace(to=lambda _, **options: options)
    assert send(tensor, torch.device(device)) == {"non_blocking": non_blocking}


@pytest.mark.parametrize(("free", "place"), [(10**9, "meta"), (10, "cpu")])
def test_samples_are_held_on_the_device_where_they_fit(monkeypatch, free, place):
    store = toy_loop("erm", "table").parts.train
    store.reader = SimpleNamespace(stream=store.reader.stream, device=torch.device("meta"))
    monkeypatch.setattr(device_store, "_free_memory", lambda _: free)
    store.load("", 10**9)
    assert store.samples(torch.arange(3)).device.type == place
