from typing import Annotated

import typer

from farshore.cli.options import Json
from farshore.cli.output import print_json, print_table


def recipes(
    name: Annotated[str | None, typer.Argument(help="Print this recipe in full.", show_default=False)] = None,
    json: Json = False,
) -> None:
    """List the papers' experiments that --recipe runs, or print one to edit.

    \b
    farshore recipes
    farshore recipes mad-pacs > mine.yaml
    """
    import yaml

    from farshore.study.recipe import flatten, load_recipe, names

    if name:
        load_recipe(name)
        if json:
            print_json(flatten(name))
        else:
            print(yaml.safe_dump(flatten(name), sort_keys=False, default_flow_style=None, width=120), end="")
        return
    listed = [{"name": each, "description": load_recipe(each).notes.description} for each in names()]
    if json:
        print_json({"recipes": listed})
    else:
        print_table(("recipe", "what it runs"), [list(each.values()) for each in listed], words=2)
