"""Runs an experiment's plug-ins, and names the line of one that raises an error.

A plug-in's *neighbours* are the modules that it imports from its own folder.
"""

import hashlib
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from cotstudy.errors import StudyError
from cotstudy.plugins.neighbours import NeighbourFinder, neighbours_of
from cotstudy.plugins.registry import forget_declarations


@dataclass
class LoadedPlugins:
    """The plug-ins of the experiment in hand."""

    sources: dict[Path, bytes] = field(default_factory=dict)  # of the plug-ins and their neighbours
    neighbours: dict[str, Path] = field(default_factory=dict)  # by module name
    neighbours_by_plugin: dict[Path, list[Path]] = field(default_factory=dict)
    is_complete: bool = True  # Every plug-in has run to its end without an error.

    def neighbours_used_with(self, path: Path) -> list[Path]:
        """List the user's own modules that code in the file `path` may use.

        If `path` is a plug-in, or a module that a plug-in imports from its folder, these are all
        the modules that the plug-in imports from there. For any other file there are none.
        """
        return [
            neighbour
            for plugin, neighbours in self.neighbours_by_plugin.items()
            if path == plugin or path in neighbours
            for neighbour in neighbours
        ]


LOADED = LoadedPlugins()


def use_plugins(paths: Iterable[Path]) -> None:
    """Run these plug-in files, and forget what another experiment's plug-ins declared.

    Nothing is done if the very same code is loaded already, in the plug-ins and in the modules that
    they import from their own folders (their neighbours).
    """
    plugins = list(dict.fromkeys(path.resolve() for path in paths))  # in order, each once
    imports_by_plugin = {plugin: neighbours_of(plugin) for plugin in plugins}
    neighbours = _all_neighbours(imports_by_plugin.values())
    sources = {path: path.read_bytes() for path in [*plugins, *neighbours.values()]}
    if LOADED.is_complete and sources == LOADED.sources and neighbours == LOADED.neighbours:
        return

    _unload([*LOADED.neighbours.items(), *neighbours.items()])
    LOADED.sources = sources
    LOADED.neighbours = neighbours
    LOADED.neighbours_by_plugin = {
        plugin: list(imports.values()) for plugin, imports in imports_by_plugin.items()
    }
    LOADED.is_complete = False
    if neighbours:
        sys.meta_path.insert(0, NeighbourFinder(neighbours))
    with blaming_plugins():
        for plugin in plugins:
            _run_plugin(plugin)
    LOADED.is_complete = True


def _all_neighbours(imports_of_plugins: Iterable[dict[str, Path]]) -> dict[str, Path]:
    """Merge the modules that each plug-in imports from its own folder into one dict, by name.

    Python keeps only one module of a name, so two different files of one name are an error.
    """
    neighbours: dict[str, Path] = {}
    for imports in imports_of_plugins:
        for name, path in imports.items():
            if neighbours.setdefault(name, path) != path:
                raise StudyError(
                    f"Two plug-ins import different files as '{name}': {neighbours[name]} and "
                    f"{path}. Rename one of them."
                )
    return neighbours


def _run_plugin(path: Path) -> None:
    """Run a plug-in's file as a module, so that its decorators register what it declares.

    A plug-in that another one imports is imported under that name, so that it runs only once.
    """
    for import_name, imported_path in LOADED.neighbours.items():
        if imported_path == path:
            __import__(import_name)
            return
    module = ModuleType(_module_name(path))
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(LOADED.sources[path], path, "exec"), vars(module))


def _unload(neighbours: Iterable[tuple[str, Path]]) -> None:
    """Unload the current plug-ins and these neighbours, so that an import runs them afresh.

    `neighbours` has the name and file of each module that a plug-in imports from its own folder.
    The modules leave `sys.modules`, what they declared leaves the registries, and our import hook
    for them is removed. A library that only shares a module's name stays loaded.
    """
    module_names = {_module_name(path) for path in LOADED.sources}
    for name, path in neighbours:
        loaded_file = getattr(sys.modules.get(name), "__file__", None)
        is_library_of_same_name = loaded_file is not None and Path(loaded_file).resolve() != path
        if not is_library_of_same_name:
            module_names.add(name)
    forget_declarations(module_names)
    for name in module_names - set(sys.builtin_module_names):
        sys.modules.pop(name, None)
    sys.meta_path[:] = [
        finder for finder in sys.meta_path if not isinstance(finder, NeighbourFinder)
    ]


def _module_name(path: Path) -> str:
    """Name a plug-in's module after its whole path, so that it cannot hide another module."""
    return f"cotstudy_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"


def plugins_digest() -> str:
    """Return a digest of all the plug-ins' code, which is empty without any."""
    if not LOADED.sources:
        return ""
    return hashlib.sha256(b"\0".join(LOADED.sources.values())).hexdigest()[:16]


@contextmanager
def blaming_plugins() -> Iterator[None]:
    """Turn an error that passed through a plug-in into a `StudyError` with its file and line.

    The innermost line of a plug-in is named. Any other error is raised again as it is.
    """
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        locations = [(frame.filename, frame.lineno) for frame in frames]
        if isinstance(error, SyntaxError):  # A file that does not compile has no frame.
            locations.append((str(error.filename), error.lineno))
        for file, line in reversed(locations):
            if Path(file) in LOADED.sources:
                type_prefix = "" if isinstance(error, StudyError) else f"{type(error).__name__}: "
                raise StudyError(f"{file}, line {line}: {type_prefix}{error}") from error
        raise
