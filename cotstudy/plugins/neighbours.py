"""Lets a plug-in import its neighbours, the Python files beside it, always as they are now."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType


def neighbours_of(plugin: Path) -> dict[str, Path]:
    """Find the modules in a plug-in's folder that it imports, directly or through one another."""
    modules: dict[str, Path] = {}
    files_to_scan = [plugin]
    while files_to_scan:
        for name in _imported_names(files_to_scan.pop()):
            for module, path in _files_of(name, plugin.parent):
                if module not in modules and path != plugin:
                    modules[module] = path
                    files_to_scan.append(path)
    return modules


def _imported_names(path: Path) -> Iterator[str]:
    """Yield the first part of each module name that a file imports: "os" for `import os.path`.

    Imports inside functions count too, but relative imports do not.
    """
    with suppress(SyntaxError, ValueError):  # Running the file will name the line.
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]


def _files_of(name: str, folder: Path) -> Iterator[tuple[str, Path]]:
    """Yield the module names and files that `import name` could load from this folder.

    For `name.py`, that is the one file. For a package, it is every module in the package.
    """
    if name == "cotstudy":  # Beside a plug-in in our own checkout, this is not the user's code.
        return
    if (folder / name / "__init__.py").is_file():
        for path in sorted((folder / name).rglob("*.py")):
            parts = path.relative_to(folder).with_suffix("").parts
            yield ".".join(parts).removesuffix(".__init__"), path
    elif (folder / f"{name}.py").is_file():
        yield name, folder / f"{name}.py"


class NeighbourFinder(MetaPathFinder):
    """An import hook for just these modules, since others in their folder might hide a library."""

    def __init__(self, modules: Mapping[str, Path]) -> None:
        self.modules = modules

    def find_spec(self, name: str, *_search: object) -> ModuleSpec | None:
        """Tell Python how to import the module `name`, if it is in `self.modules`.

        For any other module, return None, so that Python tries its other finders.
        """
        if name not in self.modules:
            return None
        path = str(self.modules[name])
        return spec_from_file_location(name, path, loader=_SourceOnlyLoader(name, path))


class _SourceOnlyLoader(SourceFileLoader):
    """A loader that ignores cached bytecode, which can pass for current after a quick edit."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)
