from pydantic import Field

from farshore.methods import Context, Method, Needs, register
from farshore.methods._averaging import blend
from farshore.methods.base import Weights


@register
class EMA(Method):
    """Validates and keeps a moving average of the weights."""

    name = "ema"
    needs = Needs(traits=frozenset(), classes=False)
    when = "With almost any method, to steady the weights and the choice of checkpoint."
    citation = (
        "Polyak and Juditsky (1992), Acceleration of Stochastic Approximation by Averaging; "
        "Arpit et al. (2022), Ensemble of Averages"
    )
    departures = (
        "The decay warms up as (1 + n) / (10 + n), and the start is a share of the stage. BatchNorm's statistics "
        "are averaged with the weights. Each stage starts a new average."
    )

    class Options(Method.Options):
        decay: float = Field(0.999, ge=0, lt=1)
        """The most of itself that the average keeps in a step."""
        uniform: bool = False
        """Weigh all steps alike, whatever `decay` is: the simple moving average of Arpit et al."""
        start: float = Field(0.02, ge=0, lt=1)
        """The share of a stage that is left out of the average."""

    def on_step_end(self, run: Context) -> None:
        if run.net.head.ready and run.step >= int(self.options.start * run.stage.length):
            steps = self.state.get("steps", 0)
            decay = steps / (steps + 1) if self.options.uniform else min(self.options.decay, (1 + steps) / (10 + steps))
            self.state.update(steps=steps + 1, average=blend(self.state.get("average"), run.weights(), 1 - decay))

    def weights(self, run: Context) -> Weights | None:
        return self.state.get("average")

    def on_stage_end(self, run: Context) -> None:
        self.state.clear()
