"""What a method is: typed options, what it needs, and the slots that it fills."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from torch import Tensor, nn

from farshore import settings as config
from farshore.modalities.base import Trait
from farshore.models.network import Head
from farshore.settings import TUNES, Schedule, Tune

if TYPE_CHECKING:
    from farshore.methods.context import Batch, Context, Forward

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Needs:
    """A run that cannot meet these is refused before any sample is loaded."""

    domains: Literal["one", "unlabeled", "several-labeled", "unlabeled-or-several"] = "one"
    traits: frozenset[Trait] = frozenset({"one-label"})
    """What the data type must offer. Without `one-label`, the method also handles segmentation."""
    tunes: tuple[Tune, ...] = TUNES
    """The modes in which it acts: `("all",)` for raw inputs, `("last", "all")` for feature maps."""
    classes: bool = True
    """Whether it needs one class for each sample or pixel. If not, it also serves numbers and tags."""


@dataclass(frozen=True)
class Stage:
    """A part of training with a fresh optimizer and a schedule of its own."""

    name: str
    epochs: int
    steps: int
    """In an epoch."""
    keep: Literal["best", "last"] = "best"
    """Which weights the stage ends with: the best on validation, or those of its last step."""
    supervised: bool = True
    """Whether this is ordinary training on labels. `Context.progress` runs over the supervised stages."""
    lr_scale: float = 1.0
    schedule: Schedule | None = None
    """In place of the run's."""
    drop_at: float = 0.8
    """The share of the stage after which the `step` schedule cuts the rate."""
    train_backbone: bool = True
    """If not, the backbone gets no gradient and stays in eval mode."""
    validations: int = 0
    """Validate about this often in the stage, if that is more than the loop would: after each epoch, up to 40."""
    best_after: float = 0.0
    """The first share of the stage, whose weights are never kept as the best."""

    @property
    def length(self) -> int:
        return self.epochs * self.steps


@dataclass(frozen=True)
class Update:
    """One optimizer step."""

    loss: Tensor
    parameters: Sequence[nn.Parameter] | None = None
    """What it moves; by default all that the loss depends on."""


@dataclass(frozen=True)
class Validation:
    score: float
    """Higher is better: an error has its sign turned."""
    loss: float


class Method(nn.Module):
    """Override the hooks that the method needs. The loop does `backward`, optimizers, devices and checkpoints.

    Submodules and parameters made in `build` are trained and checkpointed, and are left out of the saved
    model. Anything else that must survive `--resume` goes into `self.state`. Every random generator is seeded
    anew for each step and hook: alike on all processes for the `on_` hooks of stages, epochs and validations,
    and differently for steps. The class's docstring is its card's summary.
    """

    name: ClassVar[str]
    needs: ClassVar[Needs] = Needs()
    when: ClassVar[str] = ""
    """For the card: when to use it."""
    citation: ClassVar[str] = ""
    departures: ClassVar[str] = ""
    """For the card: how this differs from the original."""
    lr_scale: ClassVar[float] = 1.0
    """Of the method's own parameters."""
    first_stage_options: ClassVar[tuple[str, ...] | None] = None
    """Set this if the first stage depends on just these options and on no unlabeled domain, and leaves the
    method's own parameters and state alone. A study then trains that stage once."""

    class Options(config.Options):
        pass

    def __init__(self, options: config.Options) -> None:
        super().__init__()
        self.options: Any = options
        self.state: dict[str, Any] = {}
        """Tensors, numbers, strings, and lists and string-keyed dicts of them."""

    def get_extra_state(self) -> dict[str, Any]:
        return self.state

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.state = state

    def clash(self, other: "Method") -> str | None:
        """Why this method cannot be joined with `other`, apart from both giving a head, an objective or weights."""
        return None

    # Set-up, in this order, on the CPU and before any data can be drawn.

    def edit(self, run: "Context") -> None:
        """Edit `run.net`: its neck, or layers inserted and replaced."""

    def head(self, run: "Context") -> Head | None:
        """The head, which owns the supervised loss, from only one method of a run."""
        return None

    def build(self, run: "Context") -> None:
        """Make the method's own modules."""

    def stages(self, stages: list[Stage], run: "Context") -> list[Stage]:
        """Change the plan, which starts as one supervised stage."""
        return stages

    # A step. `Context.supervised` calls the first three, in this order, on every method.

    def view(self, batch: "Batch", run: "Context") -> "Batch":
        """Change the labeled batch, or add inputs to `batch.also`."""
        return batch

    def features(self, features: Tensor, batch: "Batch", run: "Context") -> Tensor:
        """Change the labeled features on their way to the head."""
        return features

    def extra_loss(self, out: "Forward", run: "Context") -> Tensor | None:
        return None

    def updates(self, run: "Context") -> Iterator[Update]:
        """The objective, from only one method of a run. Each update is applied before the next is asked for."""
        yield Update(run.supervised(run.labeled.draw()).loss)

    def weights(self, run: "Context") -> Weights | None:
        """Weights to validate and keep in place of `run.weights()`, from only one method of a run."""
        return None

    # Hooks.

    def on_stage_start(self, run: "Context") -> None: ...

    def on_epoch_start(self, run: "Context") -> None: ...

    def on_step_start(self, run: "Context") -> None: ...

    def on_step_end(self, run: "Context") -> None: ...

    def on_validation(self, result: Validation, run: "Context") -> None: ...

    def on_stage_end(self, run: "Context") -> None:
        """The network holds the stage's kept weights; this hook may load others."""

    @classmethod
    def fills(cls, hook: str) -> bool:
        return getattr(cls, hook) is not getattr(Method, hook)


class Frozen(nn.Module):
    """A copy of a module that gets no gradient and stays in eval mode."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = copy.deepcopy(module).requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "Frozen":
        return self

    def forward(self, *inputs: Tensor) -> Any:
        return self.module(*inputs)
