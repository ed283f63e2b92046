"""YAML as people type it, within limits."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from farshore.data.encoding import read_text
from farshore.data.limits import MAX_YAML_BYTES, MAX_YAML_DEPTH, MAX_YAML_VALUES
from farshore.errors import UsageError

_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "bool": r"true|True|TRUE|false|False|FALSE",
    "null": r"~|null|Null|NULL|",
    "int": r"[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    """Keeps names such as `no`, `010` and `2024-01-01` as text, and reads `1e-3` as a number."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(_TAG + tag, re.compile(f"(?:{pattern})$")) for tag, pattern in _SCALARS.items()]
    }


def _check(text: str, path: Path) -> None:
    """Refuse deep nesting, aliases that multiply or loop, and repeated keys, before anything is built."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_YAML_DEPTH:
            raise UsageError(f"{path} nests deeper than the limit of {MAX_YAML_DEPTH} levels. Flatten it.")
    pending = [(node, 0) for node in yaml.compose_all(text, _Loader)]
    for _ in range(MAX_YAML_VALUES):
        if not pending:
            return
        node, depth = pending.pop()
        if depth > MAX_YAML_DEPTH:
            break
        if isinstance(node, yaml.SequenceNode):
            pending += [(child, depth + 1) for child in node.value]
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if isinstance(key, yaml.ScalarNode):
                    if key.value in seen:
                        raise UsageError(f"{path}:{key.start_mark.line + 1} repeats the key '{key.value}'. Keep one.")
                    seen.add(key.value)
                pending += [(key, depth + 1), (value, depth + 1)]
    raise UsageError(
        f"The aliases in {path} expand past the limit of {MAX_YAML_VALUES:,} values or {MAX_YAML_DEPTH} levels. "
        "Write the values out."
    )


def read_yaml(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The mapping in a YAML file; an empty file gives an empty one."""
    path = Path(path)
    text = read_text(path, MAX_YAML_BYTES).rstrip("\x1a").replace(":\xa0", ": ")
    try:
        _check(text, path)
        documents = [each for each in yaml.load_all(text, _Loader) if each is not None]
    except UsageError:
        raise
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        fix = "Use spaces, not tabs" if "\\t" in str(error.problem) else "Check the indentation and the quotes there"
        raise UsageError(f"{path}{line} is not valid YAML: {error.problem}. {fix}.") from None
    except (yaml.YAMLError, ValueError, KeyError, AttributeError) as error:
        raise UsageError(f"{path} is not valid YAML: {' '.join(str(error).split())}. Mend that value.") from None
    if len(documents) > 1 or (documents and not isinstance(documents[0], dict)):
        raise UsageError(f"{path} must hold one YAML mapping. Write one `key: value` on each line.")
    return {str(key): value for key, value in documents[0].items()} if documents else {}
