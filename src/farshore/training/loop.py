"""The one loop. It owns the device, the optimizer, validation and checkpoints, and knows no method by name."""

import math
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import torch
from torch import Tensor

from farshore.console import log, progress
from farshore.errors import TrainingError
from farshore.machine import reseed
from farshore.methods.base import Validation, Weights
from farshore.methods.combine import objective
from farshore.storage.tensor_file import load_tree, save_tensors, save_tree
from farshore.targets import Scores
from farshore.training.assembly import assemble
from farshore.training.board import TensorBoardLogger
from farshore.training.group import Group
from farshore.training.job import Job
from farshore.training.optimizer import Optimizer
from farshore.training.precision import MixedPrecision, choose_precision
from farshore.training.signals import deferred_stop

_ACCELERATOR_PAUSE = 50
"""On a GPU, losses are checked only every so many steps, because reading them waits for the device."""
_SAVE_SECONDS = 120
_MOST_VALIDATIONS = 20
"""The most validations in a stage, unless it asks for more. A tiny data set has very many epochs."""


@dataclass
class LoopState:
    """The loop's own part of a checkpoint."""

    begun: bool = False
    """Whether the stage's `on_stage_start` has run."""
    epoch: int = 0
    best: dict[str, Any] | None = None
    seconds: float = 0.0
    """Spent on training, without validation and checkpoints."""


@dataclass
class Loop:
    job: Job
    group: Group
    state: LoopState = field(default_factory=LoopState)

    def __post_init__(self) -> None:
        self.parts = assemble(self.job, self.group)
        self.run, self.feed = self.parts.run, self.parts.feed
        self.objective = objective(self.run.methods)
        self.board = TensorBoardLogger(self.job.folder.tensorboard, self.job.settings)
        self.precision = MixedPrecision(choose_precision(self.job, self.group.device), self.group.device)
        self.feed.autocast = lambda: self.precision.autocast()  # A checkpoint may bring another precision.
        self.optimizer: Optimizer | None = None
        self._optimizer_state: list[dict[str, Tensor]] | None = None
        self._unchecked: list[tuple[int, Tensor]] = []
        self._saved_at, self._save_cost = time.monotonic(), 0.0

    def fit(self) -> None:
        """Train to the end, from the checkpoint if there is one. A signal saves one and raises KeyboardInterrupt."""
        run, job = self.run, self.job
        self.parts.load()
        if job.folder.checkpoint.is_file():
            self._restore(load_tree(job.folder.checkpoint))
            log.info("Resuming from step %d.", run.total_step)
        elif job.first_stage and self.group.gather(job.first_stage.is_file())[0]:
            self._restore(load_tree(job.first_stage))
            self._snapshot_stage()
        with deferred_stop() as stop, closing(self.board):
            while run.stage_number < len(run.plan):
                self._stage(stop)
                self._pause(stop, save=True)
            self._write_log()

    def _stage(self, stop: Event) -> None:
        run, state, stage = self.run, self.state, self.run.stage
        self.feed.stage = run.stage_number
        run.set_mode(True)
        if not state.begun:
            run.record("stage", epochs=stage.epochs, steps=stage.length, keep=stage.keep)
            self._hook("on_stage_start")
            state.begun = True
        self.optimizer = Optimizer(run, self.job.settings, self.group, self.precision) if stage.length else None
        if self.optimizer and self._optimizer_state:
            self.optimizer.load(self._optimizer_state)
            self._optimizer_state = None
        interval = max(stage.length // stage.validations, 1) if stage.validations > stage.epochs else math.inf
        epochs_between = math.ceil(stage.epochs / max(stage.validations, _MOST_VALIDATIONS))
        pause = 1 if run.device.type == "cpu" else _ACCELERATOR_PAUSE
        title = "Training" if len(run.plan) == 1 else f"Stage {run.stage_number + 1}, {stage.name}"
        with progress(title, stage.length, run.step) as advance:
            while state.epoch < stage.epochs:
                end = (state.epoch + 1) * stage.steps
                if run.step == end - stage.steps:
                    self._hook("on_epoch_start", state.epoch)
                while run.step < end:
                    self._step()
                    advance(1)
                    if run.step % pause == 0 and self._out_of_time():
                        log.warning("The time limit allowed %d of %d training steps.", run.step, stage.length)
                        self._validate()
                        self._end_stage()
                        return
                    if run.step < end and run.step % interval == 0:
                        self._validate()
                    if run.step < end and run.step % pause == 0:
                        self._pause(stop)
                state.epoch += 1
                if (stage.epochs - state.epoch) % epochs_between == 0:
                    self._validate()
                self._pause(stop, save=time.monotonic() - self._saved_at > 50 * self._save_cost)
        self._end_stage()

    def _out_of_time(self) -> bool:
        """Only a last stage, whose head predicts, is cut short. All processes decide alike."""
        run = self.run
        if self.job.finish_by == math.inf or run.stage_number + 1 < len(run.plan) or not run.net.head.ready:
            return False
        return self.group.gather(time.monotonic() > self.job.finish_by)[0] and run.step < run.stage.length

    def _step(self) -> None:
        run, started = self.run, time.perf_counter()
        assert self.optimizer
        self.optimizer.schedule()
        reseed(run.device, self.job.settings.seed, run.stage_number, run.step, self.group.rank)
        for method in run.methods:
            method.on_step_start(run)
        updates, losses = self.objective.updates(run), []
        while True:
            with self.precision.autocast():
                update = next(updates, None)
            if update is None:
                break
            self.optimizer.apply(update.loss, update.parameters)
            losses.append(update.loss.detach().float())
        if self.group.size > 1:
            fixed = {id(buffer) for buffer in run.net.backbone.frozen().buffers()}
            self.group.average(b for part in (run.net, *run.methods) for b in part.buffers() if id(b) not in fixed)
        for method in run.methods:
            method.on_step_end(run)
        run.step += 1
        if losses:
            run.log("loss", total := torch.stack(losses).sum())
            self._unchecked.append((run.total_step, total))
        self.state.seconds += time.perf_counter() - started

    def _hook(self, name: str, *when: int) -> None:
        run, started = self.run, time.perf_counter()
        reseed(run.device, self.job.settings.seed, name, run.stage_number, *when)
        for method in run.methods:
            getattr(method, name)(run)
        self.state.seconds += time.perf_counter() - started

    def _method_weights(self) -> Weights | None:
        """The weights that a method offers in place of the live ones, such as a moving average."""
        return next((found for each in self.run.methods if (found := each.weights(self.run)) is not None), None)

    @contextmanager
    def _using_weights(self, weights: Weights | None) -> Iterator[None]:
        if weights is None:
            yield
            return
        live = _copy(self.run.weights())
        self.run.load(weights)
        yield
        self.run.load(live)

    def score(self) -> Scores:
        """The live weights on the validation samples, each counted once over all processes."""
        run, store, scores = self.run, self.parts.validation, self.job.target.scores()
        with run.evaluating(), torch.no_grad():
            for rows in store.chunks(self.group.share(torch.arange(len(store)))):
                targets = store.targets(rows)
                assert targets is not None
                scores.add(store.reader.logits(run.net, store.samples(rows)), targets)
        return self.job.target.scores().merge(self.group.gather(scores))

    def _validate(self) -> None:
        run, state, settings = self.run, self.state, self.job.settings
        self._check_losses()
        means = {name: torch.stack(values).mean().item() for name, values in run.logged.items()}
        run.logged.clear()
        if not run.net.head.ready:
            run.record("progress", epoch=state.epoch, lr=run.lr, train=means)
            return
        with self._using_weights(self._method_weights()):
            scores = self.score()
            result = Validation(self.job.target.metric.sign * scores.score(), scores.loss)
            if not math.isfinite(result.loss):
                raise self._diverged(run.total_step)
            rank = [result.score, -result.loss]
            eligible = run.stage.keep == "best" and run.step > run.stage.best_after * run.stage.length
            if eligible and (state.best is None or rank > state.best["rank"]):
                state.best = {"rank": rank, "step": run.total_step, "weights": _copy(run.weights())}
            if settings.curves and self.group.rank == 0:
                save_tensors(self.job.folder.snapshot(run.total_step), run.net.snapshot())
        values = {"score": scores.score(), "loss": result.loss, "count": scores.count}
        run.record("validation", epoch=state.epoch, lr=run.lr, train=means, **values)
        reseed(run.device, settings.seed, "on_validation", run.total_step)
        for method in run.methods:
            method.on_validation(result, run)
        self._write_log()

    def _end_stage(self) -> None:
        run, best = self.run, self.state.best
        if (kept := best["weights"] if best else self._method_weights()) is not None:
            run.load(kept)
        run.record("kept", kept_step=best["step"] if best else run.total_step)
        self._hook("on_stage_end")
        run.stage_number, run.step = run.stage_number + 1, 0
        self.state, self.optimizer = LoopState(seconds=self.state.seconds), None
        self.feed.drawn.clear()
        self._snapshot_stage()
        if run.stage_number == 1 and self.job.first_stage and self.group.rank == 0:
            saved = self._state()
            for method in run.methods:
                if method.first_stage_options is not None:
                    del saved["methods"][method.name]
            save_tree(self.job.first_stage, saved)

    def _snapshot_stage(self) -> None:
        if self.run.stage_number < len(self.run.plan) and self.group.rank == 0:
            save_tensors(self.job.folder.stage_end(self.run.stage_number - 1), self.run.net.snapshot())

    def _check_losses(self) -> None:
        if not self._unchecked:
            return
        finite = torch.stack([loss for _, loss in self._unchecked]).isfinite().tolist()
        first = next((step for (step, _), fine in zip(self._unchecked, finite, strict=True) if not fine), math.inf)
        self._unchecked.clear()
        if (step := min(self.group.gather(first))) < math.inf:
            raise self._diverged(int(step))

    def _diverged(self, step: int) -> TrainingError:
        settings, checkpoint = self.job.settings, self.job.folder.checkpoint
        kept = f" The last good checkpoint is {checkpoint}." if checkpoint.is_file() else ""
        return TrainingError(
            f"The loss became NaN or infinite at step {step}. The likely cause is the learning rate, "
            f"lr={settings.lr:g}: lower it with --set lr=..., or lower the weights of {settings.method}'s losses.{kept}"
        )

    def _pause(self, stop: Event, save: bool = False) -> None:
        """Between steps: save a checkpoint if one is due, and stop if a signal came. All processes decide alike."""
        self._check_losses()
        due = save or time.monotonic() - self._saved_at > _SAVE_SECONDS
        votes = self.group.gather((due, stop.is_set()))
        stopping = any(vote[1] for vote in votes)
        if (votes[0][0] or stopping) and self.group.rank == 0:
            started = time.monotonic()
            if not all(value.isfinite().all() for value in self.run.weights().values()):
                raise self._diverged(self.run.total_step)
            save_tree(self.job.folder.checkpoint, self._state())
            self._saved_at = time.monotonic()
            self._save_cost = self._saved_at - started
        if stopping:
            raise KeyboardInterrupt

    def _state(self) -> dict[str, Any]:
        run = self.run
        return {
            "stage": run.stage_number,
            "step": run.step,
            "standing": vars(self.state),
            "drawn": self.feed.drawn,
            "fetched": self.feed.fetched,
            "weights": run.weights(),
            "ready": run.net.head.ready,
            "methods": {method.name: method.state_dict() for method in run.methods},
            "optimizer": self.optimizer and self.optimizer.state(),
            "logged": {name: torch.stack(values) for name, values in run.logged.items()},
            "records": run.records,
            "precision": self.precision.name,
            "scaler": self.precision.scaler.state_dict(),
        }

    def _restore(self, saved: dict[str, Any]) -> None:
        run = self.run
        run.stage_number, run.step, run.records = saved["stage"], saved["step"], saved["records"]
        self.state, self._optimizer_state = LoopState(**saved["standing"]), saved["optimizer"]
        self.feed.drawn, self.feed.fetched = saved["drawn"], saved["fetched"]
        run.logged = {name: list(values.to(run.device)) for name, values in saved["logged"].items()}
        if self.job.settings.precision == "auto":
            self.precision = MixedPrecision(saved["precision"], run.device)
        if saved["scaler"]:
            self.precision.scaler.load_state_dict(saved["scaler"])
        run.load(saved["weights"])
        run.net.head.ready = saved["ready"]
        for method in run.methods:
            if method.name in saved["methods"]:
                method.load_state_dict(saved["methods"][method.name])

    def _write_log(self) -> None:
        if self.group.rank == 0:
            self.job.folder.write_log(self.run.records)
            self.board.write(self.run.records)


def _copy(weights: Weights) -> Weights:
    return {name: value.clone() for name, value in weights.items()}
