import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from farshore.methods import Context, Forward, Method, Needs, register
from farshore.methods._alignment import by_domain, domain_loss
from farshore.nn.adversarial import perceptron
from farshore.nn.divergence import mmd


@register
class MMDAAE(Method):
    """Classifies the code of an auto-encoder, which is matched across domains and to a Laplace prior."""

    name = "mmd-aae"
    needs = Needs(domains="several-labeled", classes=False)
    when = "Several labeled domains, above all over frozen features."
    citation = "Li et al. (2018), Domain Generalization with Adversarial Feature Learning"
    departures = (
        "Checked against a third party's implementation only. The classifier is the run's own head, the MMD is "
        "squared and its kernel widths follow the batch, and the prior is matched through a reversed gradient "
        "within the same update. The default weights are not the paper's."
    )

    class Options(Method.Options):
        code: int = Field(256, ge=1, le=16384)
        """The width of the code."""
        reconstruction: float = Field(0.1, ge=0)
        """The weight of the reconstruction error."""
        mmd: float = Field(1.0, ge=0)
        """The weight of the discrepancy between the domains' codes."""
        prior: float = Field(0.1, ge=0)
        """The weight of the adversarial match to the prior."""

    def clash(self, other: Method) -> str | None:
        return "both bring a neck of their own" if other.fills("edit") and other.fills("updates") else None

    def edit(self, run: Context) -> None:
        net, code = run.net, self.options.code
        net.set_neck(nn.Sequential(net.neck, nn.Linear(net.width, code)), code)

    def build(self, run: Context) -> None:
        self.decoder = nn.Linear(run.net.width, run.net.backbone.width)
        self.adversary = perceptron(run.net.width, 256, 2)

    def extra_loss(self, out: Forward, run: Context) -> Tensor:
        code, groups = out.encoded.features, list(by_domain(out).values())
        first, second = torch.empty(2, *code.shape, device=code.device).exponential_()
        terms = {
            "reconstruction": F.mse_loss(self.decoder(code).float(), out.encoded.pooled.detach().float()),
            "prior": domain_loss(self.adversary, [(0, code), (1, first - second)], 1.0),
        }
        if len(groups) > 1:
            terms["mmd"] = mmd(groups)
        for name, term in terms.items():
            run.log(name, term)
        return torch.stack([getattr(self.options, name) * term for name, term in terms.items()]).sum()
