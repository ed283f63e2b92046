from collections.abc import Iterator

from farshore.methods import Context, Method, Needs, Update, register


@register
class ERM(Method):
    """Plain training: the target's loss on the labeled domains. It is the objective unless a method brings one."""

    name = "erm"
    needs = Needs(traits=frozenset(), classes=False)
    when = "As the baseline of every comparison."
    citation = "Vapnik (1991), Principles of Risk Minimization for Learning Theory"
    departures = "Several labeled domains get equal shares of each batch."

    def updates(self, run: Context) -> Iterator[Update]:
        return super().updates(run)
