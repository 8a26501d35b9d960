"""Loads plugins: those that installed packages offer, and those in files."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points
from types import ModuleType

from insitu._extensions import Extensions
from insitu._plugin_checks import blaming
from insitu.ir import InputError, Location
from insitu.ir.reader import load
from insitu.rules.options import MOVES, PLUGIN_GROUP, EveryMove, Options


def load_plugins(paths: Sequence[str | os.PathLike[str]]) -> Extensions:
    """Raises InputError, at the line of the plugin that is at fault."""
    extensions = Extensions()
    for point in _installed():
        where = Location(f"<entry point {point.name} = {point.value}>")
        _register(point.load, extensions, where)
    # A file that is named twice is loaded once.
    for path in {os.path.realpath(path): os.fspath(path) for path in paths}.values():
        _register(partial(_module_in, path), extensions, Location(path))
    return extensions


def with_own_moves(options: Options) -> tuple[Options, Extensions]:
    """The options with the plugins' moves spelled out, and the plugins with only those moves."""
    extensions = load_plugins(options.plugins)
    known = (*MOVES, *extensions.moves)
    for name in options.moves:
        if name not in known:
            where = Location(os.fspath(options.plugins[0]) if options.plugins else "<plugins>")
            raise InputError(where, f"unknown move '{name}': choose from {', '.join(known)}")
    if extensions.moves and isinstance(options.moves, EveryMove):
        options = replace(options, moves=known)
    extensions.moves = {n: move for n, move in extensions.moves.items() if n in options.moves}
    return options, extensions


@cache
def _installed() -> list[EntryPoint]:
    return sorted(entry_points(group=PLUGIN_GROUP), key=lambda point: point.name)


def _register(get: Callable[[], object], extensions: Extensions, where: Location) -> None:
    from insitu.plugin import Plugin

    with blaming("loading the plugin", where):
        found = get()
        register = getattr(found, "register", None) if isinstance(found, ModuleType) else found
        if not callable(register):
            raise InputError(where, "a plugin must define a function `register(plugin)`")
        register(Plugin(extensions))


def _module_in(path: str) -> ModuleType:
    source, name = load(path)
    module = ModuleType(f"<plugin {name}>")
    module.__file__ = name
    sys.modules[module.__name__] = module  # dataclasses look their module up
    exec(compile(source, name, "exec", dont_inherit=True), vars(module))
    return module
