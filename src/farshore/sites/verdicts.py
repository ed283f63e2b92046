"""What an audit finds at a site, or in one period of it."""

from dataclasses import dataclass, field
from typing import Any, Literal

from farshore.errors import unknown
from farshore.sites.causes import Cause
from farshore.sites.column_changes import Change

Verdict = Literal["holds", "no-warning", "uncertain", "fails"]
_ALARMS = {"fails": ("fails",), "uncertain": ("uncertain", "fails")}


def alarming_verdicts(fail_on: str | None) -> tuple[str, ...]:
    if fail_on is not None and fail_on not in _ALARMS:
        raise unknown("verdict for --fail-on", fail_on, _ALARMS)
    return _ALARMS[fail_on] if fail_on else ()


@dataclass
class Finding:
    verdict: Verdict
    estimate: float
    interval: tuple[float, float]
    samples: int
    unfamiliar: float
    class_mix: dict[str, float]
    labels_needed: int
    """About how many more measuring labels would settle the verdict."""
    causes: list[Cause]
    changes: list[Change] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """On how the verdict was reached."""
    labeled: int = 0
    guaranteed: bool = False
    recall: dict[str, dict[str, Any]] = field(default_factory=dict)
    advice: str = ""
    command: str | None = None
    start: str | None = None
    """The first day, of a period."""
    periods: "list[Finding] | None" = None

    def summary(self) -> dict[str, Any]:
        """The JSON."""
        plain = ("verdict", "estimate", "guaranteed", "unfamiliar", "samples", "labeled", "labels_needed", "class_mix")
        found = {"start": self.start} if self.start else {}
        found |= {key: getattr(self, key) for key in plain}
        causes = [cause.text for cause in self.causes]
        reasons = [*self.notes, *causes] if self.labeled else [*causes, *self.notes]
        more = {
            "interval": list(self.interval),
            "recall": self.recall,
            "changed_columns": {each.name: {"change": each.kind, "matters": each.matters} for each in self.changes},
            "reasons": [*reasons, self.advice] if self.advice else reasons,
            "next": self.command,
        }
        periods = {} if self.periods is None else {"periods": [period.summary() for period in self.periods]}
        return found | more | periods
