"""The registries in which `@measure`, `@method`, `@task` and `@kind` enter what they declare."""

import inspect
import pkgutil
import re
from collections.abc import Callable, Container, Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, Generic, TypeVar

from cotstudy.errors import StudyError, suggest

Entry = TypeVar("Entry")

PROBES = Path(__file__).parent.parent / "probes"

REQUIRED = ...  # This is pydantic's default for a field that has none.
WORD_BOUNDARY = re.compile("_|(?<=[a-z])(?=[A-Z])")  # as in coin_flip and YesNo

_registries: list["Registry[Any]"] = []


class Registry(Mapping[str, Entry], Generic[Entry]):
    """A mapping from names to declarations of one sort, such as methods, both ours and plug-ins'.

    When it is first read, it imports every module of `package`, and the module called
    `probe_module` in each probe. So no file has to list our own declarations.
    """

    def __init__(self, noun: str, package: str = "", probe_module: str = "") -> None:
        """Create an empty registry. `probe_module` is a module's name, such as "measures"."""
        self.noun = noun  # what messages call an entry, such as "method"
        self._package = package
        self._probe_module = probe_module
        self._has_imported = False
        self._entries: dict[str, Entry] = {}
        self._modules: dict[str, str] = {}  # the module that declared each name
        _registries.append(self)  # so that an unloaded plug-in can be removed from all of them

    def add(self, name: str, entry: Entry, module: str) -> None:
        """Register an entry that `module` declares, such as a method or a measure.

        An entry from a user's plug-in is refused if another module has already taken its name.
        """
        is_ours = module.startswith("cotstudy.")
        # A module may declare a name again, as a notebook does when a cell is run twice.
        if not is_ours and name in self and self._modules[name] != module:
            raise StudyError(f"there is a {self.noun} called '{name}' already. Rename yours.")
        self._entries[name] = entry
        self._modules[name] = module

    def canonical_name(self, name: str) -> str:
        """Return a name as it is declared, whatever its letter case, and refuse an unknown one."""
        for declared_name in self:
            if declared_name.lower() == name.lower():
                return declared_name
        raise StudyError(f"the {self.noun} '{name}' is unknown. {suggest(name, self)}")

    def __getitem__(self, name: str) -> Entry:
        return self._all_entries()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all_entries())

    def __len__(self) -> int:
        return len(self._all_entries())

    def _all_entries(self) -> dict[str, Entry]:
        """Return the entries, after importing our own modules if this is the first use."""
        if not self._has_imported:
            self._has_imported = True  # This comes first, as those modules may read the registry.
            for module in self._our_modules():
                import_module(module)
        return self._entries

    def _our_modules(self) -> Iterator[str]:
        """Yield the names of our modules that may declare entries for this registry."""
        if self._package:
            folders = getattr(import_module(self._package), "__path__", [])
            yield from (f"{self._package}.{info.name}" for info in pkgutil.iter_modules(folders))
        if self._probe_module:
            for path in sorted(PROBES.glob(f"*/{self._probe_module}.py")):
                yield f"cotstudy.probes.{path.parent.name}.{path.stem}"

    def forget(self, modules: Container[str]) -> None:
        """Remove the entries that any of these modules declared."""
        self._entries = {
            name: entry
            for name, entry in self._entries.items()
            if self._modules[name] not in modules
        }


def forget_declarations(modules: Container[str]) -> None:
    """Remove from every registry the entries that any of these modules declared."""
    for registry in _registries:
        registry.forget(modules)


def option_field(option: inspect.Parameter) -> tuple[Any, Any]:
    """Return a parameter's type and default, as pydantic takes them for a field.

    A parameter without an annotation gets the type of its default. Our YAML reader gives every
    value as text, so pydantic needs that type to turn "8" into 8.
    """
    default = REQUIRED if option.default is option.empty else option.default
    if option.annotation is not option.empty:
        return option.annotation, default
    if default in (None, REQUIRED):
        return Any, default
    return type(default), default


def name_in_yaml(function_or_class: Callable[..., Any]) -> str:
    """Spell a name as an experiment's file does: coin-flip for `coin_flip`, yes-no for `YesNo`."""
    return WORD_BOUNDARY.sub("-", function_or_class.__name__).lower()
