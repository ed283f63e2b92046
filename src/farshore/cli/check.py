from typing import Any

from farshore.cli.options import LAYOUT, PLUGIN, ROLES, SET, Data, Json, keywords, with_flags
from farshore.cli.output import print_json, print_table, working
from farshore.errors import UsageError, listing

_MOST_LINES = 60


@with_flags(LAYOUT, ROLES, PLUGIN, SET)
def check(data: Data = None, json: Json = False, **flags: Any) -> None:
    """Show how DATA is read, and every problem in it.

    It exits with 2 if a sample cannot be read.

    \b
    farshore check pacs
    """
    with working():
        from farshore.runner.survey import survey
        from farshore.settings import Settings, merge, parse

        given = keywords(flags)
        overrides = given.pop("set", {})
        settings = parse(Settings, merge(given, overrides))
        found = survey(data, settings)
    if json:
        print_json(found)
    else:
        _print(found)
    if not settings.skip_bad and (bad := [problem["where"] for problem in found["problems"] if problem["fatal"]]):
        raise UsageError(f"Cannot read {listing(bad)}. Mend or remove them, or train with --skip-bad.")


def _print(found: dict[str, Any]) -> None:
    domains, details, problems = found["domains"], found["domain_details"], found["problems"]
    print(f"Data type: {found['modality']}")
    print(f"Target: {found['target_type']} ({found['labels']})")
    by_class = any(each["classes"] for each in domains.values())
    if not by_class:
        for name, each in details.items() if len(domains) > 1 else ():
            print(f"  {name}: {each['labels']}")
        if found["classes"]:
            print(f"Classes: {listing(found['classes'], 50)}")
    if inputs := list(found["inputs"].items()):
        print_table(("input", "read as"), inputs[:_MOST_LINES], words=2)
    if len(inputs) > _MOST_LINES:
        print(f"--json has the other {len(inputs) - _MOST_LINES:,} inputs.")
    rows = [
        (name, *(each["classes"].get(name, "-") for each in domains.values())) for name in found["classes"] if by_class
    ]
    for split in dict.fromkeys(split for each in details.values() for split in each["splits"]):
        rows.append((f"({split})", *(each["splits"].get(split, "-") for each in details.values())))
    rows += [(f"({key})", *(each[key] for each in domains.values())) for key in ("labeled", "samples")]
    print_table(("class" if by_class else "", *domains), rows)
    for problem in problems:
        print(f"{'error' if problem['fatal'] else 'warning'}: {problem['where']}: {problem['what']} {problem['fix']}")
    print(f"Problems found: {len(problems)}" if problems else "No problems found.")
