"""Each method's cost per training step and per prediction, relative to erm's. Use a quiet machine.

Every method trains ResNet-18 whole on a sample of PACS, through the command line. Its cost is all the time in its
steps and hooks, such as clustering, over its steps in all stages. erm runs again between the methods, and each is
divided by the mean of the two erm runs around it. MAD is also timed step by step, in turn with erm.
"""

import contextlib
import io
import statistics
import tempfile
import time
from pathlib import Path

import torch
from common import hardware, link_sample, parser, quiet

import farshore
from farshore.cli import app
from farshore.methods.registry import available
from farshore.runner.prepare import prepare
from farshore.runner.workspace import Workspace
from farshore.training.folder import RunFolder
from farshore.training.launch import make_loop
from farshore.training.loop import Loop
from farshore.training.optimizer import Optimizer

_BETWEEN = 6


def step_seconds(name: str, data: Path, out: Path, size: int) -> float:
    domains = available()[name].needs.domains
    words = f"train {data} --test sketch --method {name} --backbone resnet18.a1_in1k --tune all --image-size {size}"
    words += f" --epochs 2 --batch-size 32 --set report=false --device cpu --overwrite --out {out} --labeled photo"
    words += {"one": "", "several-labeled": ",cartoon"}.get(domains, " --unlabeled art_painting,cartoon")
    spent, fit = [], Loop.fit

    def timed(loop: Loop) -> None:
        fit(loop)
        spent.append(loop.standing.seconds / loop.run.total_step)

    Loop.fit = timed
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            app(words.split(), standalone_mode=False)
    finally:
        Loop.fit = fit
    return spent[0]


def paired(runs: list[Path], data: Path, rounds: int = 30) -> tuple[float, float]:
    """The second run's cost over the first's, in training and in prediction: medians of alternating calls."""
    loops, nets = [], [farshore.load(run, device="cpu")._model.net for run in runs]
    for run in runs:
        settings = RunFolder(run).read_config().settings.model_copy(update={"epochs": rounds})
        loop = make_loop(prepare(Workspace.read(data, settings), settings, run).job)
        loop.parts.load()
        loop.run.set_mode(True)
        loop.optimizer, loop.run.step = Optimizer(loop.run, settings, loop.group), loop.run.stage.length // 2
        loops.append(loop)
    x = loops[0].run.labeled.draw().x

    def ratio(first, second) -> float:
        ratios = []
        for _ in range(rounds):
            times = [time.perf_counter(), (first(), time.perf_counter())[1], (second(), time.perf_counter())[1]]
            ratios.append((times[2] - times[1]) / (times[1] - times[0]))
        return statistics.median(ratios)

    training = ratio(loops[0]._step, loops[1]._step)
    with torch.no_grad():
        return training, ratio(lambda: nets[0](x), lambda: nets[1](x))


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--image-size", type=int, default=64)
    arguments = options.parse_args()
    quiet()
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        data = link_sample(arguments.data / "pacs", scratch / "pacs", 12)

        def cost(name: str) -> float:
            return step_seconds(name, data, scratch / (name if name in ("erm", "mad") else "run"), arguments.image_size)

        names, before = [name for name in available() if name != "erm"], [cost("erm"), cost("erm")][-1]
        for start in range(0, len(names), _BETWEEN):
            costs, after = {name: cost(name) for name in names[start : start + _BETWEEN]}, cost("erm")
            for name, seconds in costs.items():
                print(f"{name}: {2 * seconds / (before + after):.2f}", flush=True)
            before = after
        training, prediction = paired([scratch / "erm", scratch / "mad"], data)
        print(f"erm: {before:.2f} s a step. mad in turn with it: {training:.3f} to train, {prediction:.3f} to predict")
