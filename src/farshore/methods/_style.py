"""What the methods that insert feature-statistics layers have in common."""

from collections.abc import Callable, Iterable

from farshore.console import log
from farshore.errors import UsageError
from farshore.methods import Context, Method, Needs, Options
from farshore.nn.feature_statistics import Layout, StyleLayer

OTHER_DATA = (
    "Statistics run over a cloud's points, a sequence's real tokens or a vector's coordinates where there is no "
    "map of pixels."
)
_DEEP = 5
"""A backbone with so many blocks has a stem, which gets no layer."""


class StyleMethod(Method):
    needs = Needs(traits=frozenset(), tunes=("last", "all"), classes=False)

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.layers: list[StyleLayer] = []
        self._ran_from_start = False

    def insert(self, run: Context, blocks: Iterable[int], layer: Callable[[Layout], StyleLayer]) -> None:
        for block in blocks:
            self.layers.append(layer(run.net.backbone.block(block).layout))
            run.net.insert_after(block, self.layers[-1])
        if not self.layers:
            raise UsageError(
                f"{self.name} acts between a backbone's blocks, and this backbone has no such place. "
                "Choose a --backbone with several blocks, or another --method."
            )

    def on_step_start(self, run: Context) -> None:
        self._ran_from_start |= run.stage_number == run.step == 0

    def on_stage_end(self, run: Context) -> None:
        # A resumed run cannot tell whether a layer fired before it was stopped.
        if run.stage is run.plan[-1] and self._ran_from_start and not any(layer.fired for layer in self.layers):
            log.warning(
                "%s never fired, so it changed nothing. Train for longer, or raise its chance with --set %s.p=0.5.",
                self.name,
                self.name,
            )


def early_blocks(run: Context) -> list[int]:
    """Not the last block, whose statistics carry the class, nor a deep backbone's stem."""
    count = len(run.net.backbone.blocks)
    return [block for block in run.net.backbone.sites() if (count >= _DEEP) <= block < count - 1]
