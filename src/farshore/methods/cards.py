"""A method's card, made from its class: for `farshore methods` and docs/methods.md."""

import inspect
import json
from typing import Any

from farshore import modalities, targets
from farshore.methods.base import Method
from farshore.methods.combine import serves, supports
from farshore.settings import Options

_SLOTS = {
    "view": "views",
    "features": "features",
    "edit": "network",
    "build": "layers of its own",
    "head": "head",
    "extra_loss": "extra loss",
    "updates": "objective",
    "stages": "stages",
    "weights": "kept weights",
}
_DOMAINS = {
    "one": "one labeled domain",
    "unlabeled": "unlabeled domains",
    "several-labeled": "several labeled domains",
    "unlabeled-or-several": "unlabeled domains, or several labeled ones",
}


def card(method: Any) -> dict[str, Any]:
    """Of a method's or a learner's class."""
    slots = [slot for hook, slot in _SLOTS.items() if method.fills(hook)] if issubclass(method, Method) else ["learner"]
    kinds = [kind for kind in targets.available().values() if not (kind.dense and "one-label" in method.needs.traits)]
    return {
        "name": method.name,
        "summary": " ".join(inspect.cleandoc(method.__doc__ or "").split()),
        "modalities": [name for name in modalities.names() if supports([method], name)],
        "needs_unlabeled": method.needs.domains in ("unlabeled", "unlabeled-or-several"),
        "domains": method.needs.domains,
        "tunes": list(method.needs.tunes),
        "slots": slots,
        "target_types": [kind.name for kind in kinds if serves(method.needs, kind)],
        "when": method.when,
        "options": describe_options(method.Options),
        "departures": method.departures,
        "citation": method.citation,
    }


def describe_options(options: type[Options]) -> dict[str, dict[str, Any]]:
    defaults = options().model_dump(mode="json")
    return {
        field.alias or name: {"default": defaults[name], "help": " ".join((field.description or "").split())}
        for name, field in options.model_fields.items()
    }


def as_markdown(card: dict[str, Any]) -> str:
    facts = {
        "Use it": card["when"],
        "Needs": f"{_DOMAINS[card['domains']]}; `--tune` {' or '.join(card['tunes'])}",
        "Data": ", ".join(card["modalities"]),
        "Targets": ", ".join(card["target_types"]),
        "Slots": ", ".join(card["slots"]),
        "Departures": card["departures"],
        "Citation": card["citation"],
    }
    facts |= {
        f"`{card['name']}.{name}={json.dumps(option['default'])}`": option["help"] or "an option"
        for name, option in card["options"].items()
    }
    lines = "".join(f"- {title}: {text}\n" for title, text in facts.items() if text)
    return f"## {card['name']}\n\n{card['summary']}\n\n{lines}"
