"""Writes the pages that are made from the code: methods.md and settings.md. Run it with `make docs`."""

import json
from pathlib import Path

from farshore import modalities
from farshore.learners.resolve import nameable
from farshore.methods.cards import as_markdown, card, describe_options
from farshore.settings import Settings

METHODS = """# Methods

`farshore methods` prints these cards; `make docs` writes this page from them. [Choosing a method](choosing.md)
says where to start, and [results](results.md) has each method's cost.

Join methods with `+`, as in `mad+dsu+swad`. A run has one objective, one head and one choice of kept weights, and
any number of methods in the other slots. Without `--tune`, it gets the cheapest mode in which all its methods act.
Set an option with `--set mad.heads=7`.
"""
SETTINGS = """# Settings

Settings resolve as defaults < recipe < flags < `--set KEY=VALUE`. In Python they are keyword arguments, and a
recipe is a YAML file of them. Write a list as `[1, 2]`. Where the default is `null`, the data type chooses, and the
run's `config.yaml` records its choice. Unless you set `epochs`, it is raised for small data sets and lowered for
large ones. [Methods](methods.md) have options of their own. `make docs` writes this page from the code.
"""
ENVIRONMENT = """
## Environment

| variable | default | meaning |
|---|---|---|
| `FARSHORE_CACHE` | the user's cache folder | Where the outputs of frozen backbones are kept. |
| `FARSHORE_CACHE_GB` | 20 | The cache's size limit. |
| `FARSHORE_MEMORY_GB` | 1.5 | Decoded samples or features up to this size stay in memory; larger sets stream. |
"""


def table(title, options, prefix=""):
    rows = [
        f"| `{prefix}{name}` | `{json.dumps(each['default'])}` | {each['help']} |\n" for name, each in options.items()
    ]
    return f"\n## {title}\n\n| key | default | meaning |\n|---|---|---|\n{''.join(rows)}"


def pages():
    built_in = [method for method in nameable().values() if method.__module__.startswith("farshore.")]
    kinds = [table(name, describe_options(modalities.find(name).Options), f"{name}.") for name in modalities.names()]
    return {
        "methods.md": "\n".join([METHODS, *(as_markdown(card(method)) for method in built_in)]),
        "settings.md": SETTINGS + table("Every run", describe_options(Settings)) + "".join(kinds) + ENVIRONMENT,
    }


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8")
