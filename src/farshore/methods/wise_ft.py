from pydantic import Field

from farshore.methods import Context, Method, Needs, Stage, register
from farshore.methods._averaging import blend, snapshot
from farshore.methods.base import Weights
from farshore.methods.lp_ft import ProbeOptions, with_probe


@register
class WiSEFT(Method):
    """Keeps weights part of the way between the pretrained model, with a probed head, and the tuned one."""

    name = "wise-ft"
    needs = Needs(traits=frozenset({"one-label", "pretrained"}), tunes=("last", "all"), classes=False)
    when = "Tuning a strong pretrained backbone that already travels well."
    citation = "Wortsman et al. (2022), Robust Fine-Tuning of Zero-Shot Models"
    departures = (
        "The starting model has a linear probe, as in lp-ft, in place of a zero-shot head. Validation scores the "
        "interpolated weights."
    )

    class Options(ProbeOptions):
        alpha: float = Field(0.5, ge=0, le=1)
        """The tuned model's share: 0 keeps the probe and 1 the tuned weights."""

    def stages(self, stages: list[Stage], run: Context) -> list[Stage]:
        return with_probe(stages, self.options)

    def weights(self, run: Context) -> Weights | None:
        if "start" not in self.state:
            return None
        return blend(snapshot(self.state["start"]), run.weights(), self.options.alpha)

    def on_stage_end(self, run: Context) -> None:
        self.state = {"start": snapshot(run.weights())} if run.stage_number == 0 else {}
