"""The rows of finished programs, one line of JSON for each, so that a run can resume."""

from __future__ import annotations

import hashlib
import inspect
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, fields, replace

import cloudpickle

from insitu._compare.request import ONE_SHOT_BEST, Request
from insitu._compare.results import row_from
from insitu._compare.rows import Row
from insitu._compare.runs import File
from insitu._tool import files_of, seconds_for_a_run
from insitu.ir import InputError, Location
from insitu.ir.reader import load
from insitu.rules.cost import COST_MODEL
from insitu.rules.options import MOVES, EveryMove, Options

_HEADER = b'{"journal": "insitu compare", "version": 1}\n'
# Release 0.1 made its keys of these options, all spelled out, and had these moves.
_FIRST_OPTIONS = """strategy moves objective time_limit donate_arguments results_to_out_params
    dealloc arena memory_limit assume_size assume_trips assume_odds rules without_exemptions
    plugins copy_op allow_unknown_ops analysis_fuzzer_seed buffer_alignment
    bufferize_function_boundaries check_parallel_regions dialect_filter dump_alias_sets
    function_boundary_type_conversion must_infer_memory_space no_analysis_func_filter
    print_conflicts test_analysis_only unknown_type_conversion use_encoding_for_memory_space"""
_FIRST_MOVES = ("inplace", "disjoint", "refill", "overwrite", "place", "rotate", "reuse")


class Journal:
    """Lines are only ever added, so a run that is killed can spoil none but its last."""

    def __init__(self, path: str | os.PathLike[str], request: Request) -> None:
        options = request.options
        extensions = [load(os.fspath(each))[0] for each in (*options.rules, *options.plugins)]
        self._path = os.fspath(path)
        self._questions = [_question(request, extensions), *_first_question(request, extensions)]
        self._request, self._extensions = request, extensions
        self._finished: dict[str, list[Row]] = {}
        tools = [path for command in request.tools.values() for path in files_of(command)]
        self._tools = list(map(_digest, tools))
        self._append(b"")
        with open(self._path, "rb") as file:
            first, lines = file.readline(), file.readlines()
        if first not in (b"", _HEADER):
            raise InputError(Location(self._path), "not a journal of `insitu compare`")
        entries = []
        for line in lines:
            with suppress(ValueError, KeyError, TypeError):  # cut off: its program runs again
                entry = json.loads(line)
                entries.append((entry["key"], entry.get("tools"), [*map(row_from, entry["rows"])]))
        # Earlier releases kept no digests. Until a line is added, the journal's age tells instead.
        is_untouched = all(digests is None for _, digests, _ in entries)
        written = os.path.getmtime(self._path)
        are_tools_older = all(is_untouched and os.path.getmtime(x) <= written for x in tools)
        for key, digests, rows in entries:
            if digests == self._tools or (digests is None and are_tools_older):
                self._finished[key] = rows
        if not first:
            self._append(_HEADER)
        elif lines and not lines[-1].endswith(b"\n"):
            self._append(b"\n")

    def rows(self, file: File) -> list[Row]:
        """Empty if the program is not finished."""
        found = (self._finished.get(_key(question, file)) for question in self._questions)
        return next(filter(None, found), [])

    def continued(self, files: Sequence[File]) -> Options:
        """A run that began while `traffic` came first goes on that way, so that its rows compare.

        If `moved` came first, its rows count other bytes, and their programs run again.
        """
        options = self._request.options
        if all(row.cost_model == COST_MODEL for file in files for row in self.rows(file)):
            return options
        if not options.objective and "view" not in options.allow:
            options = replace(options, objective=("traffic", *options.criteria))
            self._questions.insert(
                0, _question(replace(self._request, options=options), self._extensions)
            )
        if options.criteria[0] == "moved":
            finished = self._finished.items()
            self._finished = {
                key: rows for key, rows in finished if rows[0].cost_model == COST_MODEL
            }
        return options

    def add(self, file: File, rows: Sequence[Row]) -> None:
        key = _key(self._questions[0], file)
        entry = {"key": key, "tools": self._tools, "rows": list(map(asdict, rows))}
        self._append(json.dumps(entry).encode() + b"\n")

    def _append(self, data: bytes) -> None:
        try:
            with open(self._path, "ab") as file:
                file.write(data)
        except OSError as error:
            cause = f"cannot write the file: {error.strerror}"
            raise InputError(Location(self._path), cause) from None


def _digest(path: str) -> str:
    """Of a tool's file. One that can be run but not read goes by its time."""
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return str(os.path.getmtime(path))


def _key(question: str, file: File) -> str:
    return hashlib.sha256(
        b"\0".join([question.encode(), file.name.encode(), file.data])
    ).hexdigest()


def _question(request: Request, extensions: list[bytes]) -> str:
    """All that the rows depend on, but the program. A new option leaves old keys as they are."""
    functions = [
        {name: _fingerprint(function) for name, function in each.items()}
        for each in (request.orders, request.costs)
    ]
    asked = request.strategies, request.tools, request.each_move, request.trade_off, request.check
    given = _given(request.options), request.timeout, request.outputs
    if extensions and not isinstance(request.options.moves, EveryMove):
        given[0].setdefault("moves", request.options.moves)  # without those of the plugins
    return repr((asked, given, functions, extensions))


def _given(options: Options) -> dict[str, object]:
    values = ((each, getattr(options, each.name)) for each in fields(options))
    return {each.name: value for each, value in values if value != each.default}


def _fingerprint(function: Callable[..., object]) -> tuple[bytes, str]:
    """A function that can be imported is pickled by its name, which says nothing of edits."""
    try:
        return cloudpickle.dumps(function), inspect.getsource(function)
    except (OSError, TypeError):
        return cloudpickle.dumps(function), ""


def _first_question(request: Request, extensions: list[bytes]) -> list[str]:
    """As release 0.1 put it, if it could."""
    options, names = request.options, _FIRST_OPTIONS.split()
    is_new = request.orders or request.costs or request.outputs or set(_given(options)) - {*names}
    if is_new or any(name != command for name, command in request.tools.items()):
        return []
    values = {name: getattr(options, name) for name in names}
    values["moves"] = _FIRST_MOVES if options.moves == MOVES else options.moves
    values["time_limit"] = seconds_for_a_run(options)
    spelled = ", ".join(f"{name}={value!r}" for name, value in values.items())
    strategies = tuple(name for name in request.strategies if name != ONE_SHOT_BEST)
    return [
        f"(Request(options=Options({spelled}), strategies={strategies!r}, "
        f"tools={tuple(request.tools)!r}, each_move={request.each_move!r}, "
        f"trade_off={request.trade_off!r}, timeout={request.timeout!r}, detailed=False), "
        f"{extensions!r})"
    ]
