"""The models that `auto` tries, and the made-up shifts that it judges them under."""

from farshore.modalities.portfolio import Candidate, Shift

CANDIDATES: tuple[Candidate, ...] = ()
SHIFTS: dict[str, Shift] = {}
