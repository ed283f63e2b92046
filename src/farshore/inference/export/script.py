"""The example script of an export, put together from the data type's own. It runs without farshore."""

import ast
import importlib
import inspect
import re
import textwrap
from functools import partial
from types import ModuleType

from farshore.inference.export.inputs import READABLE, GraphInputs
from farshore.modalities.example import answer
from farshore.targets import Target

_OWN_IMPORT = re.compile(r"^from (farshore\S*) import ([\w, ]+).*\n", re.MULTILINE)
_MAIN = 'if __name__ == "__main__":'
_PREPARE_ALL = '''def prepare(samples: list, about: dict) -> dict[str, np.ndarray]:
    """The inputs of all the models in the graph."""
    abouts, feeds = [about, *about.get("others", ())], {{}}
    for function, own in zip([{prepare}], abouts):
        feeds |= {{name + own.get("suffix", ""): values for name, values in function(samples, own).items()}}
'''
_JUDGE_ALL = f"""    columns = [function(samples, own) for function, own in zip([{{readable}}], abouts)]
    feeds["{READABLE}"] = np.array(columns, np.float32).T
"""


def example_script(inputs: GraphInputs, target: Target, file_name: str) -> str:
    modules = [group.front.example for group in inputs.groups]
    several = len(modules) > 1 or inputs.judged
    script = _joined(modules, target, inputs.judged) if several else _source(modules[0], target, False)
    return script.replace('"model.onnx"', ascii(file_name))


def _source(module: ModuleType, target: Target, judged: bool) -> str:
    """Without the function `readable`, unless the graph has that input, and without what is then no longer used."""
    source = inspect.getsource(module)
    if not judged and hasattr(module, READABLE):
        source = source.replace(inspect.getsource(module.readable) + "\n\n", "")
    for line in _OWN_IMPORT.finditer(source):
        if "," not in line[2] and source.count(line[2].strip()) == 1:
            source = source.replace(line[0], "")
    return _OWN_IMPORT.sub(partial(_imported, target), source)


def _imported(target: Target, line: re.Match[str]) -> str:
    """The source of the functions that a line imports. A class comes with the rest of its module."""
    module, sources = importlib.import_module(line[1]), []
    for value in (getattr(module, name.strip()) for name in line[2].split(",")):
        if inspect.isclass(value):
            sources.append("\n".join(_statements(inspect.getsource(module))[1:]) + "\n")
        else:
            source = inspect.getsource(target.answer if value is answer else value)
            sources.append(textwrap.dedent(source).removeprefix("@staticmethod\n"))
    return "".join(f"\n{source}\n" for source in sources)


def _statements(source: str) -> list[str]:
    """Those at the top level. The first is the docstring."""
    lines = source.split("\n")
    return [
        "\n".join(
            lines[min(each.lineno for each in (node, *getattr(node, "decorator_list", ()))) - 1 : node.end_lineno]
        )
        for node in ast.parse(source).body
    ]


def _joined(modules: list[ModuleType], target: Target, judged: bool) -> str:
    """Each example's functions under numbered names, and a `prepare` that calls them for the first one's main part."""
    distinct = list(dict.fromkeys(modules))
    docstrings, statements = [], []
    for number, module in enumerate(distinct, 1):
        source = re.sub(
            r"^def (prepare|readable)\(", rf"def \1_{number}(", _source(module, target, judged), flags=re.MULTILINE
        )
        docstring, *body = _statements(source)
        docstrings.append(docstring)
        statements += [each for each in body if each not in statements]
    imports = [each for each in statements if each.startswith(("import ", "from "))]
    main = next(each for each in statements if each.startswith(_MAIN))
    definitions = [each for each in statements if each not in imports and not each.startswith(_MAIN)]
    calls = {
        name: ", ".join(f"{name}_{distinct.index(module) + 1}" for module in modules)
        for name in ("prepare", "readable")
    }
    prepare = (_PREPARE_ALL + (_JUDGE_ALL if judged else "")).format(**calls) + "    return feeds"
    # The longest docstring is the one that names the most libraries.
    return "\n\n\n".join([max(docstrings, key=len) + "\n\n" + "\n".join(imports), *definitions, prepare, main]) + "\n"
