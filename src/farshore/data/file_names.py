"""The domain and the split that the name of a table or of an svmlight file shows."""

import re
from collections.abc import Collection
from pathlib import Path

from farshore.data.parts import SPLITS
from farshore.data.tree import File

_SPLIT = "|".join(sorted(SPLITS, key=len, reverse=True))
_SPLIT_AT_END = re.compile(rf"(?:(.+)[-_.])?({_SPLIT})", re.IGNORECASE)
_HUB_SPLIT = re.compile(rf"(?:partial-)?({_SPLIT})(?:[-_.].+|\d+)?", re.IGNORECASE)
"""The Hugging Face hub also has splits such as `validation_matched`, `test2` and `partial-train`."""
_NUMBERED = re.compile(r"(.+?)-\d+-of-\d+.*")
_SHARD = re.compile(r"(0\d{3,}|(part|data)[-_.]\d+.*)\.(parquet|pq)", re.IGNORECASE)


def domain_and_split(file: File, named: Collection[str]) -> tuple[str, str]:
    """Either is `""` where the path does not show it. `named` are the domains that have a role.

    The patterns are `<domain>`, `<domain>_<split>` and `<split>`, in any folders called as domains or splits are.
    """
    *folders, name = file
    stem, is_shard = Path(name).stem, bool(_SHARD.fullmatch(name))
    numbered = None if stem in named else _NUMBERED.fullmatch(stem)
    domain, split = stem, ""
    if stem not in named and (match := _SPLIT_AT_END.fullmatch(numbered[1] if numbered else stem)):
        domain, split = match[1] or "", SPLITS[match[2].lower()]
    elif numbered and (match := _HUB_SPLIT.fullmatch(numbered[1])):
        domain, split = "", SPLITS[match[1].lower()]
    elif is_shard and stem not in named:
        domain = ""
    elif numbered:
        domain = numbered[1]
    if is_shard and len(folders) > 1 and (match := _HUB_SPLIT.fullmatch(folders[-1])):
        folders[-1] = match[1]
    split = next((SPLITS[folder.casefold()] for folder in folders if folder.casefold() in SPLITS), split)
    others = [folder for folder in folders if folder.casefold() not in SPLITS]
    if others and others[0] in ("data", "full", "all") and others[0] not in named:
        return domain, split
    return others[0] if others else domain, split
