"""One script from a module and the definitions that it reaches in farshore, found by their syntax trees.

Only what is reached is copied: functions, constants, and classes with the methods that some copied code names. A
library that the script does not always need is imported by the statement that uses it. Statements at the top of a
module that bind no name are not copied.
"""

import ast
import builtins
import importlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

_ALWAYS_THERE = {*sys.stdlib_module_names, "numpy", "onnxruntime"}
_FUNCTIONS = (ast.FunctionDef, ast.Lambda)
_SCOPES = (*_FUNCTIONS, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def _is_own(node: ast.AST) -> bool:
    return isinstance(node, ast.ImportFrom) and str(node.module).partition(".")[0] == "farshore"


def _bound(node: ast.AST) -> Iterator[str]:
    """The names that `node` binds in its own scope."""
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif isinstance(node, ast.arg):
        yield node.arg
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler) and node.name:
        yield node.name
    if not isinstance(node, (*_SCOPES, ast.ClassDef)) and not _is_own(node):
        yield from (name for child in ast.iter_child_nodes(node) for name in _bound(child))


class _Source:
    """A file's definitions and imports, by the names that they bind."""

    def __init__(self, path: str) -> None:
        self.name, self.tree = Path(path).stem, ast.parse(Path(path).read_bytes())
        kinds = (ast.FunctionDef, ast.ClassDef, ast.Assign, ast.AnnAssign)
        self.definitions = {name: node for node in self.tree.body if isinstance(node, kinds) for name in _bound(node)}
        imports = [node for node in self.tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
        self.imports: dict[str, Any] = {
            name: type(node)(**dict(ast.iter_fields(node)) | {"names": [alias]})
            for node in (*imports, *filter(_is_own, ast.walk(self.tree)))
            for alias in node.names  # type: ignore[attr-defined]
            for name in _bound(alias)
        }
        self.needs: dict[_Source, None] = {}
        self.copied: dict[ast.stmt, None] = {}


@dataclass
class _Global:
    """A name in the script. It is chosen last, so that it clashes with no other and no local variable hides it."""

    uses: list[ast.Name] = field(default_factory=list)
    hidden_by: set[str] = field(default_factory=set)


class _Copier(ast.NodeTransformer):
    """Tells the linker which global names a statement uses, and drops annotations, which need not be defined."""

    def __init__(self, linker: "_Linker", source: _Source) -> None:
        self.linker, self.source = linker, source
        self.locals: set[str] = set()
        self.imports: list[ast.stmt] = []

    def visit(self, node: ast.AST) -> Any:
        if _is_own(node):
            return None
        for annotation in {"annotation", "returns"} & set(node._fields):
            is_field = isinstance(node, ast.AnnAssign)
            setattr(node, annotation, ast.Name("object", ast.Load()) if is_field else None)
        outer, waiting = self.locals, self.imports
        if isinstance(node, _SCOPES):
            self.locals = outer | {name for child in ast.iter_child_nodes(node) for name in _bound(child)}
        if isinstance(node, ast.stmt):
            self.imports = []
        found = super().visit(node)
        self.locals, needed, self.imports = outer, self.imports, waiting
        return [*dict.fromkeys(needed), found] if isinstance(node, ast.stmt) else found

    def visit_Call(self, node: ast.Call) -> Any:
        """A script is given files, so it need not import pandas to learn that it has no DataFrame."""
        is_check = ast.unparse(node.func) == "isinstance" and ast.unparse(node.args[1]) == "pd.DataFrame"
        return ast.Constant(False) if is_check else self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        if isinstance(node.value, ast.Name) and node.value.id not in self.locals:
            source, name = self.linker.resolve(self.source, node.value.id)
            if name is None:
                return self._use(ast.Name(node.attr, ast.Load()), source)
        self.linker.attributes.add(node.attr)
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> Any:
        return node if node.id in self.locals or isinstance(node.ctx, ast.Store) else self._use(node, self.source)

    def _use(self, node: ast.Name, source: _Source) -> ast.Name:
        source, name = self.linker.resolve(source, node.id)
        if name in source.definitions:
            self.source.needs[source] = None
            used = self.linker.copy(source, name)
            used.uses.append(node)
            used.hidden_by |= self.locals
        elif name in source.imports:
            node.id, statement = self.linker.library(name, source.imports[name])
            package = getattr(statement, "module", statement.names[0].name).partition(".")[0]
            (self.linker.imports if package in _ALWAYS_THERE else self.imports).append(statement)
        return node


class _Linker:
    def __init__(self, stand_ins: Mapping[Any, Any]) -> None:
        self.sources: dict[str, _Source] = {}
        self.globals: dict[tuple[_Source, str], _Global] = {}
        self.imports: list[ast.stmt] = []
        self.attributes: set[str] = set()
        self.libraries: dict[str, tuple[str | None, str]] = {}
        self.code: dict[ast.stmt, list[ast.stmt]] = {}
        self.methods: list[tuple[_Source, ast.ClassDef, ast.FunctionDef]] = []
        """Those that no copied code has named yet."""
        self.stand_ins = {self._place(old): self._place(new) for old, new in stand_ins.items()}

    def source(self, code: ModuleType | FunctionType) -> _Source:
        if (path := inspect.getfile(code)) not in self.sources:
            self.sources[path] = _Source(path)
        return self.sources[path]

    def _place(self, function: FunctionType) -> tuple[_Source, str]:
        """A static method becomes a function of its module."""
        source, line = self.source(function), function.__code__.co_firstlineno
        for node in ast.walk(source.tree):
            if isinstance(node, ast.FunctionDef) and line in (
                node.lineno,
                *(each.lineno for each in node.decorator_list),
            ):
                node.decorator_list, source.definitions[node.name] = [], node
        return source, function.__name__

    def resolve(self, source: _Source, name: str) -> tuple[_Source, str | None]:
        """Where a global name of `source` is defined, and as what. A module of farshore has no name."""
        if name in source.definitions or not _is_own(statement := source.imports.get(name, source.tree)):
            return self.stand_ins.get((source, name), (source, name))
        module, original = importlib.import_module(statement.module), statement.names[0].name
        if not hasattr(module, original) or inspect.ismodule(getattr(module, original)):
            return self.source(importlib.import_module(f"{statement.module}.{original}")), None
        return self.resolve(self.source(module), original)

    def library(self, name: str, statement: Any) -> tuple[str, Any]:
        """The script's name for what `statement` imports, as `datetime` may be a module or a class, and its import."""
        alias = statement.names[0]
        name = alias.asname or name
        meaning = (getattr(statement, "module", None), alias.name if alias.asname or "." not in alias.name else name)
        while self.libraries.setdefault(name, meaning) != meaning:
            name = alias.asname = f"{name}_"
        return name, statement

    def copy(self, source: _Source, name: str) -> _Global:
        if (node := source.definitions[name]) not in source.copied:
            source.copied[node] = None
            self.globals |= {(source, each): _Global() for each in _bound(node)}
            if isinstance(node, ast.ClassDef) and not node.bases:  # A base class may call any method.
                named = [each for each in node.body if isinstance(each, ast.FunctionDef) and each.name[:2] != "__"]
                self.methods += [(source, node, each) for each in named]
                node.body = [each for each in node.body if each not in named] or [ast.Pass()]
            self.code[node] = _Copier(self, source).visit(node)
        return self.globals[source, name]

    def copy_named_methods(self) -> None:
        while named := [each for each in self.methods if each[2].name in self.attributes]:
            self.methods = [each for each in self.methods if each not in named]
            for source, owner, method in named:
                owner.body += _Copier(self, source).visit(method)

    def choose_names(self, root: _Source) -> None:
        """The root's definitions keep their names, and then those that were reached first."""
        taken = {*dir(builtins), *self.libraries}
        for (source, name), used in sorted(self.globals.items(), key=lambda each: each[0][0] is not root):
            chosen = name
            while chosen in taken or chosen in used.hidden_by:
                chosen = f"{source.name}_{chosen.lstrip('_')}"
            taken.add(chosen)
            node: Any = source.definitions[name]
            targets = getattr(node, "targets", [node.target] if isinstance(node, ast.AnnAssign) else [])
            bound = [each for target in targets for each in ast.walk(target) if getattr(each, "id", "") == name]
            for each in (*used.uses, *bound):
                each.id = chosen  # type: ignore[attr-defined]
            if not targets:
                node.name = chosen

    def ordered(self, source: _Source, seen: set[_Source]) -> Iterator[ast.stmt]:
        """Each file's statements in their order, after those of the files that it needs."""
        if source not in seen:
            seen.add(source)
            for needed in source.needs:
                yield from self.ordered(needed, seen)
            for node in sorted(source.copied, key=lambda each: each.lineno):
                yield from self.code[node]


def link(module: ModuleType, stand_ins: Mapping[Any, Any], constants: Mapping[str, str]) -> str:
    """The source of `module` as a script that needs no farshore.

    `stand_ins` are functions to use in the place of others, and `constants` are strings to use so.
    """
    linker = _Linker(stand_ins)
    root = linker.source(module)
    for name in root.definitions:
        linker.copy(root, name)
    main = [each for node in root.tree.body if isinstance(node, ast.If) for each in _Copier(linker, root).visit(node)]
    linker.copy_named_methods()
    linker.choose_names(root)
    body = [*linker.ordered(root, set()), *main]
    for node in (node for statement in body for node in ast.walk(statement)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = constants.get(node.value, node.value)
    imports = "\n".join(sorted(set(map(ast.unparse, linker.imports)), key=lambda line: (line[0] != "i", line)))
    definitions = (ast.unparse(ast.fix_missing_locations(statement)) for statement in body)
    return "\n\n\n".join([f'"""{module.__doc__}"""\n\n{imports}', *definitions]) + "\n"
