import torch

from farshore.adapters import Adapter, CorrectedPredictor, Declined, SiteCorrection, register


@register
class Recentre(Adapter):
    """Moves the mean answer at a site to the mean answer at home."""

    name = "recentre"

    def fit(self, model, site):
        if model.target.name != "number":
            raise Declined("Only numbers are recentred.")
        home = site.known_home()
        correction = SiteCorrection(sum(home.features.widths), 1, model.target.link)
        correction.answer_weight, correction.share = torch.ones(1), torch.tensor(1.0)
        correction.bias = home.answers.mean(0) - site.answers.mean(0)
        return CorrectedPredictor(model, correction)
