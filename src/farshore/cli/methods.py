from typing import Annotated, Any

import typer

from farshore.cli.options import PLUGIN, Json, keywords, with_flags
from farshore.cli.output import print_json, working
from farshore.errors import TrainingError, unknown


@with_flags(PLUGIN)
def methods(
    name: Annotated[str | None, typer.Argument(help="Show this method alone.", show_default=False)] = None,
    check: Annotated[bool, typer.Option("--check", help="Run the contract check on the method NAME.")] = False,
    json: Json = False,
    **flags: Any,
) -> None:
    """Show each method's card: what it needs, when to use it, its options and its citation.

    \b
    farshore methods mad
    farshore methods mine --plugin mine.py --check
    """
    with working():
        from farshore.learners.resolve import nameable
        from farshore.methods.cards import as_markdown, card
        from farshore.plugins import load_plugins

        load_plugins(keywords(flags).get("plugins", ()))
        known = nameable()
        if (name or check) and name not in known:
            raise unknown("method", name or "", known)
        cards = [card(known[each]) for each in ([name] if name else known)]
        if name and check:
            from farshore.testing.contract import ContractError, check_method

            try:
                check_method(name)
            except ContractError as error:
                raise TrainingError(str(error)) from None
    if json:
        print_json({"methods": cards})
    elif check:
        print(f"{name} keeps the contract on: {', '.join(cards[0]['modalities'])}")
    else:
        print("\n".join(map(as_markdown, cards)))
