"""The one way to add a measure, a method, a task or a kind. Ours are added as users' are."""

import ast
import hashlib
import inspect
import json
import linecache
import marshal
import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, TypeVar

from cotstudy.digest import digest
from cotstudy.errors import StudyError, suggest

Entry = TypeVar("Entry")

_registries: list["Registry[Any]"] = []
_loaded: dict[Path, bytes] = {}  # the plug-ins of the experiment in hand, with their code


class Registry(Mapping[str, Entry], Generic[Entry]):
    """By name. It imports every module of `package` when first asked, so no file lists them."""

    def __init__(self, noun: str, package: str) -> None:
        self.noun, self._package = noun, package
        self._entries: dict[str, tuple[Entry, str]] = {}  # each with the module that declared it
        _registries.append(self)

    def add(self, name: str, entry: Entry, module: str) -> None:
        is_ours = module.startswith("cotstudy.")
        # A notebook may declare its own again, but nobody may take another's name.
        if not is_ours and name in self and self._entries[name][1] != module:
            raise StudyError(f"there is a {self.noun} called '{name}' already. Rename yours.")
        self._entries[name] = entry, module

    def check(self, name: str) -> str:
        """The name as it is known, in whatever letter case it was typed."""
        for known in self:
            if known.lower() == name.lower():
                return known
        raise StudyError(f"the {self.noun} '{name}' is unknown. {suggest(name, self)}")

    def __getitem__(self, name: str) -> Entry:
        return self._all()[name][0]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())

    def _all(self) -> dict[str, tuple[Entry, str]]:
        if self._package:
            package, self._package = import_module(self._package), ""
            for each in pkgutil.iter_modules(getattr(package, "__path__", [])):
                import_module(f"{package.__name__}.{each.name}")
        return self._entries

    def _drop(self, modules: set[str]) -> None:
        self._entries = {k: each for k, each in self._entries.items() if each[1] not in modules}


def option_field(option: inspect.Parameter) -> tuple[Any, Any]:
    """Its type and default. YAML's values are all text, so a missing type is the default's."""
    default = ... if option.default is option.empty else option.default
    implied = Any if default in (None, ...) else type(default)
    return implied if option.annotation is option.empty else option.annotation, default


def use_plugins(paths: Iterable[Path]) -> None:
    """Runs these files, and forgets what another experiment's plug-ins declared."""
    wanted = {path.resolve(): path.read_bytes() for path in paths}
    if wanted == _loaded:
        return
    for registry in _registries:
        registry._drop({_module_name(path) for path in _loaded})
    _loaded.clear()
    for path, code in wanted.items():
        _loaded[path] = b""  # until it has run to its end
        module = sys.modules[_module_name(path)] = ModuleType(_module_name(path))
        module.__file__ = str(path)
        with blaming_plugins():
            exec(compile(code, path, "exec"), vars(module))
        _loaded[path] = code


def plugins_digest() -> str:
    """Changes with the code of the plug-ins in use. Empty without any."""
    return hashlib.sha256(b"\0".join(_loaded.values())).hexdigest()[:16] if _loaded else ""


def code_digest(function: Callable[..., Any]) -> str:
    """Of a function and all that it uses in its file. Comments and other code do not count."""
    if function.__module__.startswith("cotstudy."):
        return ""  # an edit of ours must not make users' runs stale
    function = inspect.unwrap(function)
    code = function.__code__
    source = _loaded.get(Path(code.co_filename)) or "".join(linecache.getlines(code.co_filename))
    if not source:  # it was typed at a prompt
        return digest(marshal.dumps(code).hex())
    statements = ast.parse(source).body
    used = {next(each for each in statements if (each.end_lineno or 0) >= code.co_firstlineno)}
    names: set[str] = set()
    while (mentioned := _names_in(*used) & function.__globals__.keys()) != names:
        names = mentioned
        used |= {each for each in statements if _names_set_by(each) & names}
    # The values too, as a constant may have been read from a file.
    values = {name: _as_data(function.__globals__[name]) for name in names}
    return digest([[ast.unparse(each) for each in statements if each in used], values])


def _names_in(*nodes: ast.AST) -> set[str]:
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}


def _names_set_by(statement: ast.AST) -> set[str]:
    """Or that it may set, as a loop or a call may. Imports show in the names' values."""
    match statement:
        case ast.FunctionDef() | ast.ClassDef():
            return {statement.name}
        case ast.Assign():
            return _names_in(*statement.targets)
        case ast.AnnAssign() | ast.AugAssign():
            return _names_in(statement.target)
    return _names_in(statement).union(*map(_names_set_by, ast.iter_child_nodes(statement)))


def _as_data(value: object) -> str:
    return json.dumps(value, skipkeys=True, default=lambda each: getattr(each, "__name__", ""))


@contextmanager
def blaming_plugins() -> Iterator[None]:
    """An error that passed through a plug-in names its file and line, with no traceback."""
    try:
        yield
    except Exception as error:
        places = [
            (each.filename, each.lineno) for each in traceback.extract_tb(error.__traceback__)
        ]
        places += [(str(error.filename), error.lineno)] if isinstance(error, SyntaxError) else []
        for file, line in reversed(places):
            if Path(file) in _loaded:
                kind = "" if isinstance(error, StudyError) else f"{type(error).__name__}: "
                raise StudyError(f"{file}, line {line}: {kind}{error}") from error
        raise


def _module_name(path: Path) -> str:
    return f"cotstudy_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
