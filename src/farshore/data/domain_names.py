"""Lists of names are parted at commas, but a domain such as `Paris, TX` has one in its name."""

from collections.abc import Iterable, Sequence

from farshore.settings import Settings
from farshore.spelling import tidy


def rejoin(names: Sequence[str], existing: Iterable[str]) -> tuple[str, ...]:
    """The names, with each run that spells an existing name joined again. The longest run wins."""
    by_parts = {tuple(tidy(part) for part in name.split(",") if part.strip()): name for name in existing if "," in name}
    parts, joined, start = tuple(map(tidy, names)), [], 0
    while start < len(names):
        end = next((end for end in range(len(names), start + 1, -1) if parts[start:end] in by_parts), None)
        joined.append(by_parts[parts[start:end]] if end else names[start])
        start = end or start + 1
    return tuple(joined)


def with_existing_names(settings: Settings, domains: Iterable[str]) -> Settings:
    """The settings, with the names in each role rejoined."""
    domains = list(domains)
    roles = {role: getattr(settings, role) for role in ("labeled", "unlabeled", "test")}
    return settings.model_copy(update={role: rejoin(names, domains) for role, names in roles.items() if names})
