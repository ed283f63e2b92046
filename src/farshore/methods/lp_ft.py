from dataclasses import replace

from pydantic import Field

from farshore.methods import Context, Method, Needs, Options, Stage, register


class ProbeOptions(Options):
    probe: float = Field(0.2, gt=0, lt=1)
    """The share of training in which the backbone is frozen."""
    probe_lr_scale: float = Field(10.0, gt=0)
    """The learning rate in that time, as a multiple of the run's."""


def with_probe(stages: list[Stage], options: ProbeOptions) -> list[Stage]:
    """Give the start of the first stage to a probe, unless the plan has one."""
    first, *rest = stages
    if not first.train_backbone:
        return stages
    steps = max(round(options.probe * first.length), 1)
    probe = replace(first, name="probe", train_backbone=False, lr_scale=first.lr_scale * options.probe_lr_scale)
    return [_resized(probe, steps), _resized(first, first.length - steps), *rest]


def _resized(stage: Stage, length: int) -> Stage:
    epochs = max(round(length / stage.steps), 1)
    return replace(stage, epochs=epochs, steps=max(round(length / epochs), 1))


@register
class LPFT(Method):
    """Fits the head on the frozen backbone first, so that a random head cannot distort pretrained features."""

    name = "lp-ft"
    needs = Needs(traits=frozenset({"one-label", "pretrained"}), tunes=("last", "all"), classes=False)
    when = "Tuning a strong pretrained backbone; it costs less than plain training."
    citation = "Kumar et al. (2022), Fine-Tuning can Distort Pretrained Features and Underperform Out-of-Distribution"
    departures = (
        "The probe trains by gradient steps within the run's budget, not to convergence. Fine-tuning then uses "
        "the run's learning rate, and the probe a higher one."
    )

    class Options(ProbeOptions):
        pass

    def stages(self, stages: list[Stage], run: Context) -> list[Stage]:
        return with_probe(stages, self.options)
