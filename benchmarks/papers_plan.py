"""Every run behind the figures on MAD and DSBF, in the order in which `papers.py` carries them out."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from papers_data import SHORTCUTS

from farshore.methods.registry import available


@dataclass(frozen=True)
class Run:
    experiment: str
    data: str
    """As `papers_data.find` takes it."""
    task: str
    """`labeled:test` or `labeled:test:unlabeled`."""
    method: str
    """With its options, as in a study: `mad heads=1`."""
    seed: int
    settings: dict


PACS = ["art_painting", "cartoon", "photo", "sketch"]
PACS_TASKS = [
    "photo:sketch:art_painting,cartoon",
    "sketch:art_painting:cartoon,photo",
    "art_painting:cartoon:photo,sketch",
    "cartoon:photo:art_painting,sketch",
]


WEAKER_PENALTIES = ["irm weight=1", "vrex weight=1", "randconv consistency=0"]
"""Of the methods that fall far behind `erm` in a short run. They tell a penalty that is too strong from a fault."""


def dsbf_on_pacs(experiment: str, first: int, second: int, seeds: range) -> Iterator[Run]:
    """`adabn` trains as `erm` does and changes the network only afterwards, so its checkpoints are those of `erm`."""
    common = {"recipe": "dsbf-pacs", "image_size": 112, "epochs": first, "curves": True}
    for seed, task in product(seeds, PACS_TASKS):
        yield Run(experiment, "pacs", task, "dsbf", seed, common | {"dsbf.epochs": second})
        yield Run(experiment, "pacs", task, "adabn", seed, common)


def _in_turn(domains: list[str], count: int) -> list[str]:
    """The first domains are labeled in turn. The next two are unlabeled, and the rest are tested."""
    turns = [domains[number:] + domains[:number] for number in range(count)]
    return [f"{turn[0]}:{','.join(turn[3:])}:{','.join(turn[1:3])}" for turn in turns]


def dsbf_defaults(methods: list[str], seeds: range) -> Iterator[Run]:
    """As a user calls it, without a recipe."""
    cases = [
        ("emg", _in_turn([f"person{number}" for number in range(6)], 4), {}),
        ("activity", _in_turn([f"person{number}" for number in range(1, 9)], 4), {}),
        ("pacs/3", PACS_TASKS, {"backbone": "resnet18.tv_in1k", "image_size": 112}),
        ("pacs/4", PACS_TASKS, {"backbone": "resnet18.a1_in1k"}),
        ("gas", _in_turn([f"batch{number}" for number in (1, 2, 6, 9, 3)], 4), {}),
        ("amazon", _in_turn(["books", "dvd", "electronics", "kitchen"], 4), {}),
    ]
    for seed, (data, tasks, settings) in product(seeds, cases):
        for task, method in product(tasks, methods):
            yield Run("dsbf-defaults", data, task, method, seed, settings)


def shortcuts(seeds: range) -> Iterator[Run]:
    """Small networks with their default optimizer, the same for both methods. The seed also plants the shortcut."""
    networks = {
        "colour": {"backbone": "convnet", "image_size": 16, "image.flip": False, "epochs": 8},
        "word": {"backbone": "mlp", "text.max_features": 2000, "text.hidden": [128, 64], "lr": 0.001, "epochs": 5},
        "tone": {"backbone": "cnn", "series.augment": 0, "epochs": 8},
    }
    for seed, kind, strength, method in product(seeds, SHORTCUTS, (0, 0.5, 0.8, 0.95), ("erm", "mad")):
        yield Run(
            "shortcuts", f"{kind}={strength}", "planted:broken", method, seed, networks[kind] | {"batch_size": 32}
        )


def every_method(tasks: list[str], seeds: range) -> Iterator[Run]:
    """Methods that need several labeled domains get the labels of all three sources, for about as many steps."""
    needs = {name: method.needs.domains for name, method in available().items()}
    needs |= {variant: needs[variant.split()[0]] for variant in WEAKER_PENALTIES}
    names = sorted(needs, key=lambda name: name != "erm")
    for seed, task, name in product(seeds, tasks, names):
        labeled, test, others = task.split(":")
        if needs[name] != "several-labeled":
            yield Run("methods", "pacs/2", task, name, seed, {"recipe": "mad-pacs-reduced", "epochs": 3})
        if needs[name] == "several-labeled" or name == "erm":
            settings = {"recipe": "mad-pacs-reduced", "epochs": 1}
            yield Run("methods-all-labeled", "pacs/2", f"{labeled},{others}:{test}", name, seed, settings)


def mad_on_pacs(seeds: range) -> Iterator[Run]:
    """The paper's table 1, with 3 of its 50 epochs. The rate keeps its height for most of them, as in a long run."""
    for seed, method, source in product(seeds, ("erm", "acvc", "mad", "mad+acvc"), PACS):
        task = f"{source}:{','.join(domain for domain in PACS if domain != source)}"
        yield Run("mad-pacs", "pacs", task, method, seed, {"recipe": "mad-pacs", "epochs": 3, "schedule": "step"})


def acvc_for_longer() -> Iterator[Run]:
    """Whether the few epochs of `mad_on_pacs` explain what `acvc` lacks there. From the smallest source, at 112 px."""
    for epochs in 3, 20:
        settings = {"recipe": "mad-pacs", "image_size": 112, "epochs": epochs, "schedule": "step"}
        yield Run("acvc-epochs", "pacs", "photo:art_painting,cartoon,sketch", "acvc", 0, settings)


def plan() -> list[Run]:
    return [
        *dsbf_defaults(["erm", "dsbf", "dsbf share=1"], range(1)),
        *dsbf_on_pacs("dsbf-short", 5, 5, range(1)),
        *every_method(PACS_TASKS[2:3], range(1)),
        *shortcuts(range(30)),
        *every_method([*PACS_TASKS[:2], PACS_TASKS[3]], range(1)),
        *dsbf_on_pacs("dsbf-full", 30, 20, range(1)),
        *mad_on_pacs(range(1)),
        *acvc_for_longer(),
        *dsbf_defaults(["erm", "dsbf", "dsbf share=1"], range(1, 3)),
        *dsbf_on_pacs("dsbf-short", 5, 5, range(1, 3)),
    ]
