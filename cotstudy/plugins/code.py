"""Tells whether a user's function has changed, so that its runs or its values are made again."""

import ast
import inspect
import json
import linecache
import marshal
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from cotstudy.digest import digest
from cotstudy.plugins.loading import LOADED, plugins_digest


def code_digest(function: Callable[..., Any]) -> str:
    """Return a hash that changes when a user edits a function, or any code that it depends on.

    The hash covers the function, the statements and globals that it uses in its file, and the files
    that its plug-in imports from its own folder. Comments and unrelated code in its file do not
    count. One of cotstudy's own functions gives "".
    """
    if function.__module__.startswith("cotstudy."):
        return ""  # An edit of our own code must not make users' runs stale.
    function = inspect.unwrap(function)
    code = function.__code__
    path = Path(code.co_filename)
    source = LOADED.sources.get(path) or "".join(linecache.getlines(code.co_filename))
    if not source:  # It was typed at an interactive prompt, so only its bytecode is known.
        return digest(marshal.dumps(code).hex())

    statements, global_names = _dependencies(function, ast.parse(source))
    # The values count too, as a constant may have been read from a file.
    global_values = {name: _as_json(function.__globals__[name]) for name in global_names}
    parts = [[ast.unparse(statement) for statement in statements], global_values]
    if imported_files := LOADED.neighbours_used_with(path):
        parts.append([_without_comments(file) for file in imported_files])
    return digest(parts)


def _dependencies(
    function: Callable[..., Any], module: ast.Module
) -> tuple[list[ast.stmt], set[str]]:
    """Return the top-level statements that a function depends on, and the globals that they use.

    The search begins with the function's definition. It adds each statement that may set a global
    that is in use, and then the globals which that statement uses, until it finds no more.
    """
    first_line = function.__code__.co_firstlineno
    definition = next(
        statement for statement in module.body if (statement.end_lineno or 0) >= first_line
    )
    used_statements = {definition}
    global_names: set[str] = set()
    while True:
        mentioned_names = _names_in(*used_statements) & function.__globals__.keys()
        if mentioned_names == global_names:
            break
        global_names = mentioned_names
        used_statements |= {
            statement for statement in module.body if _names_set_by(statement) & global_names
        }
    in_file_order = [statement for statement in module.body if statement in used_statements]
    return in_file_order, global_names


@cache
def plugin_function_digest(function: Callable[..., Any]) -> str:
    """Return a hash of a plug-in function's code, or "" for a function from anywhere else.

    The hash includes the values of the globals that the function uses. Running the function may
    change a global, such as a counter. So the first hash is cached, and later calls return it.
    """
    function = inspect.unwrap(function)
    if Path(function.__code__.co_filename) not in LOADED.sources:
        return ""
    # A closure's variables may have been set anywhere, so all the plug-ins' code is hashed too.
    if function.__closure__:
        return digest([code_digest(function), plugins_digest()])
    return code_digest(function)


def _without_comments(path: Path) -> str:
    """Return a loaded file's code without comments or formatting, or "" if it does not parse."""
    with suppress(SyntaxError, ValueError):  # It may be imported only in a branch never taken.
        return ast.unparse(ast.parse(LOADED.sources[path]))
    return ""


def _names_in(*nodes: ast.AST) -> set[str]:
    """Return every variable's name that is read or written anywhere in these syntax trees."""
    return {part.id for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)}


def _names_set_by(statement: ast.AST) -> set[str]:
    """Return the names that a statement may set.

    For a definition or an assignment, these are its targets. For any other statement, such as a
    loop or a call, they are all the names in it.
    """
    match statement:
        case ast.FunctionDef() | ast.ClassDef():
            return {statement.name}
        case ast.Assign():
            return _names_in(*statement.targets)
        case ast.AnnAssign() | ast.AugAssign():
            return _names_in(statement.target)
    # Any other statement may change whatever it names, and may have definitions inside it.
    return _names_in(statement).union(*map(_names_set_by, ast.iter_child_nodes(statement)))


def _as_json(value: object) -> str:
    """Write a value as JSON, with the `__name__` or "" for any part that JSON cannot hold."""
    return json.dumps(value, skipkeys=True, default=lambda part: getattr(part, "__name__", ""))
