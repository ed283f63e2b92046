"""Each method's cost per training step relative to erm's, and MAD's per prediction.

Every method trains ResNet-18 whole on a sample of PACS, through the command line. Its cost is all the time in its
steps and hooks, such as clustering, over its steps in all stages. A step of erm is timed after each of its steps, so
that a change in the machine's speed cancels.
"""

import contextlib
import io
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import torch
from common import hardware, link_sample, parser, quiet

import farshore
from farshore.cli import app
from farshore.methods.registry import available
from farshore.runner.prepare import prepare
from farshore.runner.workspace import Workspace
from farshore.storage.folder import RunFolder
from farshore.training.launch import make_loop
from farshore.training.loop import Loop
from farshore.training.optimizer import Optimizer

STEP = Loop._step


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def train(name: str, data: Path, out: Path, epochs: int = 2) -> None:
    words = f"--test sketch --method {name} --backbone resnet18.a1_in1k --tune all --image-size 64 --epochs {epochs}"
    words += " --batch-size 32 --set report=false --device cpu --overwrite --labeled photo"
    roles = {"one": "", "several-labeled": ",cartoon"}
    words += roles.get(available()[name].needs.domains, " --unlabeled art_painting,cartoon")
    with contextlib.redirect_stdout(io.StringIO()):
        app(["train", str(data), "--out", str(out), *words.split()], standalone_mode=False)


def endless(run: Path, data: Path) -> Loop:
    """The run's loop, ready for more steps than the benchmark takes."""
    settings = RunFolder(run).read_config().settings.model_copy(update={"epochs": 10_000})
    loop = make_loop(prepare(Workspace.read(data, settings), settings, run).job)
    loop.parts.load()
    loop.run.set_mode(True)
    loop.optimizer = Optimizer(loop.run, settings, loop.group, loop.precision)
    return loop


def cost(training: Callable[[], None], erm: Loop) -> str:
    own, plain = [], []

    def in_turn(loop: Loop) -> None:
        own.append(seconds(partial(STEP, loop)))
        plain.append(seconds(partial(STEP, erm)))

    with mock.patch.object(Loop, "_step", autospec=True, side_effect=in_turn) as step:
        training()
    (loop,) = step.call_args.args
    typical = statistics.median(first / second for first, second in zip(own, plain, strict=True))
    return f"{loop.state.seconds / sum(plain):.2f}; its median step alone {typical:.2f}"


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=available(), default=list(available()))
    arguments = options.parse_args()
    quiet()
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        data = link_sample(arguments.data / "pacs", scratch / "pacs", 12)
        train("erm", data, scratch / "erm")
        erm = endless(scratch / "erm", data)
        for name in arguments.only:
            # erm against itself shows the noise; it and MAD get more steps, as their difference is small.
            out, epochs = (scratch / name, 10) if name in ("erm", "mad") else (scratch / "run", 2)
            print(f"{name}: {cost(partial(train, name, data, out, epochs), erm)}", flush=True)
        if "mad" in arguments.only:
            x = erm.run.labeled.draw().x
            mad, plain = (partial(farshore.load(scratch / name, device="cpu")._model.net, x) for name in ("mad", "erm"))
            with torch.no_grad():
                print(f"mad, to predict: {statistics.median(seconds(mad) / seconds(plain) for _ in range(30)):.2f}")
