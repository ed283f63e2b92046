from collections.abc import Callable, Iterator

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from farshore.methods import Batch, Context, Method, Options, Update, register
from farshore.nn.fictitious import ascend
from farshore.nn.tensors import concat, send

_FIELDS = ("x", "y", "domain", "rows")


class AscentOptions(Options):
    gamma: float = Field(1.0, ge=0)
    """The weight of the squared distance in feature space; less lets a sample stray further."""
    rounds: int = Field(2, ge=1, le=100)
    """How often fictitious samples are made."""
    span: float = Field(0.3, gt=0, lt=1)
    """The first share of training, over which the rounds are spread."""
    steps: int = Field(15, ge=1)
    """Of the ascent."""
    step_size: float = Field(0.01, gt=0)
    """The longest step of the ascent, as a share of a typical input's length."""
    samples: int = Field(2048, ge=1)
    """The most fictitious samples in a round."""
    memory: float = Field(512, gt=0)
    """Megabytes for the samples of all rounds; a round makes at least one batch."""


@register
class GUD(Method):
    """Adds fictitious samples to the training set: inputs moved to raise the loss while their features stay close."""

    name = "gud"
    when = "One labeled domain, and no idea of how the others differ. Each round costs many passes over its samples."
    citation = "Volpi et al. (2018), Generalizing to Unseen Domains via Adversarial Data Augmentation"
    departures = (
        "The distance is the paper's, half the squared norm; the authors' code averages over features. Steps of "
        "the ascent have a set length that shrinks when the objective would fall, so one setting serves all "
        "data. Text moves as embeddings, and a frozen backbone's cache moves in place of the input. A round "
        "covers a bounded number of samples, which are not augmented again."
    )
    Options = AscentOptions  # type: ignore[assignment]

    def on_stage_start(self, run: Context) -> None:
        self.state.setdefault("seed", int(torch.randint(2**31, ())))
        self.state.setdefault("rounds", 0)

    def on_step_start(self, run: Context) -> None:
        done, options = self.state["rounds"], self.options
        last_chance = not done and run.stage is run.plan[-1] and run.step == run.stage.length - 1
        if last_chance or (done < options.rounds and run.progress >= options.span * (done + 1) / options.rounds):
            # Every process makes the same samples.
            with torch.random.fork_rng(devices=[]), torch.enable_grad(), run.evaluating():
                torch.manual_seed(self.state["seed"] + done)
                self._add_round(run)
            self.state["rounds"] += 1
            run.record("mark", label=f"{self.name} round {done + 1}")

    def updates(self, run: Context) -> Iterator[Update]:
        yield Update(run.supervised(self._with_fictitious(run.labeled.draw(), run)).loss)

    def relaxation(self, starts: Tensor, run: Context) -> Callable[[Tensor], Tensor | float]:
        """One more term of the ascent, per sample, for a round that starts from these inputs."""
        return lambda _: 0.0

    def fictitious(self, count: int, run: Context) -> Batch:
        """A batch of the samples made so far."""
        made = self.state["made"]
        rows = torch.randint(len(made["y"]), (count,))
        x, y, domain, origin = (made[name][rows] for name in _FIELDS)
        return Batch(send(x, run.device), send(y, run.device), domain, origin)

    def _with_fictitious(self, batch: Batch, run: Context) -> Batch:
        """Give fictitious samples their share of the grown training set, and at least one row."""
        if "made" not in self.state:
            return batch
        made, size = len(self.state["made"]["y"]), len(batch.x)
        count = max(1, min(size - 1, round(size * made / (made + len(run.labeled)))))
        kept, new = torch.randperm(size)[count:], self.fictitious(count, run)
        places = send(kept, run.device)
        return Batch(
            concat([run.net.continuous(batch.x)[places], new.x]),
            torch.cat([batch.labels[places], new.labels]),
            torch.cat([batch.domain[kept], new.domain]),
            torch.cat([batch.rows[kept], new.rows]),
        )

    def _add_round(self, run: Context) -> None:
        """One round, on samples of the training set as it has grown so far."""
        batches: list[Batch] = []
        count = largest = 0
        for rows in torch.randperm(len(run.labeled))[: self.options.samples].split(run.batch_size):
            batch = self._with_fictitious(run.labeled.fetch(rows), run)
            batch.x = run.net.continuous(batch.x).detach().float().cpu()
            count, largest = count + len(rows), max(largest, batch.x[0].nbytes)
            if batches and count * largest * self.options.rounds > self.options.memory * 1e6:
                break
            batches.append(batch)
        relaxation = self.relaxation(concat([batch.x for batch in batches]), run)
        for batch in batches:
            batch.x = self._adversarial_samples(batch, relaxation, run).cpu()
        parts = {name: [getattr(batch, name).cpu() for batch in batches] for name in _FIELDS}
        for name, earlier in self.state.get("made", {}).items():
            parts[name].insert(0, earlier)
        # Contiguous, as a checkpoint gives it back: another memory format would round differently.
        inputs = concat(parts.pop("x")).contiguous()
        self.state["made"] = {"x": inputs} | {name: torch.cat(each) for name, each in parts.items()}

    def _adversarial_samples(
        self, batch: Batch, relaxation: Callable[[Tensor], Tensor | float], run: Context
    ) -> Tensor:
        x, y = batch.x.to(run.device), batch.labels
        for layer in run.net.branched():
            layer.branch = batch.domain.to(run.device)
        origin = run.net.features(x).detach()

        def objective(moved: Tensor) -> Tensor:
            features = run.net.features(moved)
            loss = run.net.head.loss(features, lambda logits: F.cross_entropy(logits, y, reduction="none"))
            return loss - self.options.gamma / 2 * (features - origin).float().square().sum(1) + relaxation(moved)

        return ascend(x, objective, self.options.steps, self.options.step_size, unit=takes_pixels(run))


def takes_pixels(run: Context) -> bool:
    return "pixels" in run.traits and run.net.backbone.tune == "all"
