"""Turns a plugin's mistakes into errors that point at the plugin, and at the op in hand."""

from __future__ import annotations

import re
import sys
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, ParamSpec, TypeVar, get_args

from msgspec.structs import replace

from insitu.ir import INDEX, Builder, InputError, Location, MemRefType, Op, TensorType, Type, Value
from insitu.ir.properties import with_properties
from insitu.ir.types import PlainType, is_static
from insitu.rules.extract.describe import is_built_in
from insitu.rules.model.effects import Alias, Effects, New, Read, RegionRuns, Update
from insitu.rules.model.registry import Registry
from insitu.rules.options import LIBERTIES, MOVES

P = ParamSpec("P")
R = TypeVar("R")


def caller() -> Location:
    """The line of the plugin that called a method of Plugin."""
    frame = sys._getframe(2)
    return Location(frame.f_code.co_filename, frame.f_lineno)


@contextmanager
def printing_aside() -> Iterator[None]:
    """What a plugin prints goes to standard error, since standard output may hold a program."""
    if sys.stdout is sys.stderr:  # another thread has done it, and will undo it
        yield
        return
    with redirect_stdout(sys.stderr):
        yield


@contextmanager
def blaming(what: str, where: Location, op: Location | None = None) -> Iterator[None]:
    """A plugin may raise InputError itself, for an op that it finds at fault."""
    try:
        with printing_aside():
            yield
    except InputError:
        raise
    except SyntaxError as error:
        found = Location(error.filename or where.file, error.lineno or 1, error.offset or 1)
        raise InputError(found, f"{what} failed: SyntaxError: {error.msg}") from error
    except (Exception, SystemExit) as error:
        notes = ((op, "while working on this op"),) if op else ()
        cause = f"{what} failed: {type(error).__name__}: {error}"
        raise InputError(_raised_at(error, where), cause, notes) from error


def _raised_at(error: BaseException, where: Location) -> Location:
    """The innermost line in the plugin's own file, which is the first that is not insitu's."""
    names = [
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    frames = traceback.extract_tb(error.__traceback__)
    ours = ("insitu", "importlib", "contextlib")
    theirs = [f for f, name in zip(frames, names, strict=True) if name.split(".")[0] not in ours]
    if not theirs:
        return where
    last = [frame for frame in theirs if frame.filename == theirs[0].filename][-1]
    return Location(last.filename, last.lineno or 1, (last.colno or 0) + 1)


def function(given: object, what: str) -> None:
    if not callable(given):
        raise TypeError(f"{what} must be a function, not {given!r}")


def guarded(given: Callable[P, R], what: str, where: Location) -> Callable[P, R]:
    function(given, what)

    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        op = next((x.location for x in arguments if isinstance(x, Op | Builder)), None)
        with blaming(what, where, op):
            return given(*arguments, **keywords)

    return call


def is_new(name: str, known: Collection[str], what: str) -> None:
    if name in known:
        raise ValueError(f"'{name}' has {what} already")


def op_name(name: str, known: Collection[str]) -> None:
    if not isinstance(name, str) or "." not in name:
        raise ValueError(f"{name!r} is not the name of an op, such as 'my.scale'")
    if is_built_in(name):
        raise ValueError(f"'{name}' is built in, and cannot be described again")
    is_new(name, known, "a description")


def type_name(name: str, known: Collection[str]) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"!\w+\.[\w.$]+", name):
        raise ValueError(f"{name!r} is not the name of a dialect's type, such as '!my.grid'")
    is_new(name, known, "a description")


def move_name(name: str, known: Collection[str]) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
        raise ValueError(f"{name!r} is not the name of a move, such as 'undo'")
    if name in (*MOVES, *LIBERTIES, "all", "fresh", "fixed"):
        raise ValueError(f"the name '{name}' is built in")
    is_new(name, known, "a move")


def buffer_type(found: object, type_: Type, is_complete: bool, where: Location) -> Type:
    said = f"the buffer type of {type_} is {found!r}"
    if isinstance(found, MemRefType):
        if not is_static(found) or found.layout:
            raise InputError(where, f"{said}: a memref needs constant sizes and no layout here")
        return found
    if not isinstance(found, PlainType) or not str(found.text).startswith("!"):
        raise InputError(where, f"{said}, neither a MemRefType nor a dialect's PlainType")
    if found.text.partition("<")[0] == str(type_).partition("<")[0]:
        raise InputError(where, f"{said}, which is tensor-like itself")
    if not is_complete:
        raise InputError(where, f"{said}, so the type needs `allocate`, `copy` and `size`")
    return found


def size(found: object, type_: Type, where: Location) -> int:
    if not isinstance(found, int) or found < 0:
        raise InputError(where, f"the size of {type_} is {found!r}, not a number of bytes")
    return found


def effects(found: object, op: Op, registry: Registry, where: Location) -> Effects:
    return _EffectsCheck(op, registry, where).whole(found)


class _EffectsCheck:
    def __init__(self, op: Op, registry: Registry, where: Location) -> None:
        self._op, self._registry, self._where = op, registry, where

    def whole(self, found: object) -> Effects:
        if not isinstance(found, Effects):
            raise self._fault(f"are {found!r}, not an Effects")
        if self._op.successors:
            raise self._fault("cannot describe an op that branches")
        if found.refills is not False:
            raise self._fault("set `refills`, which is for the built-in dialects")
        if found.regions_run not in get_args(RegionRuns):
            raise self._fault(f"have `regions_run` outside {get_args(RegionRuns)}")
        for position in () if found.reads is None else self._list(found.reads, "reads"):
            self._operand(position)
        if not isinstance(found.operand_types, dict):
            raise self._fault("need a dict as `operand_types`")
        for position, type_ in found.operand_types.items():
            self._buffer(type_, self._tensor(position).type)
        values = [value for value in self._op.results if self._is_tensor(value.type)]
        kinds = self._list(found.results, "results")
        if len(kinds) != len(values):
            raise self._fault(f"describe {len(kinds)} results, but it has {len(values)} tensors")
        kinds = [self._result(kind, v, found) for kind, v in zip(kinds, values, strict=True)]
        taken = [kind.operand for kind in kinds if not isinstance(kind, New)]
        if len(set(taken)) < len(taken):
            raise self._fault("tie two results to one operand")
        return replace(found, results=kinds)

    def _result(self, kind: object, value: Value, whole: Effects) -> Update | New | Alias:
        if isinstance(kind, Alias):
            if kind.operand in whole.operand_types:
                raise self._fault("give `operand_types` for an Alias, which has `buffer_type`")
            return self._alias(kind, value)
        if not isinstance(kind, Update | New):
            raise self._fault(f"have {kind!r} as a result, not an Update, a New or an Alias")
        for position in self._list(kind.in_step, "in_step"):
            self._tensor(position)
            if Read(position) not in whole.reads_of(self._op):
                raise self._fault(f"have operand #{position} in step, but not among `reads`")
        if isinstance(kind, New):
            self._new(kind, value)
        elif (type_ := self._tensor(kind.operand).type) != value.type:
            raise self._fault(f"update a {type_} to give a {value.type}")
        return kind

    def _new(self, kind: New, value: Value) -> None:
        rank = len(getattr(value.type, "shape", None) or ())
        if kind.buffer_type is not None:
            self._buffer(kind.buffer_type, value.type)
        if kind.like is not None:
            other = self._tensor(kind.like).type
            if rank != len(getattr(other, "shape", None) or ()):
                raise self._fault(f"take the sizes of a {value.type} from a {other}")
        if kind.sizes is not None:
            sizes = self._list(kind.sizes, "sizes")
            if len(sizes) != rank or not all(map(self._is_size, sizes)):
                raise self._fault(f"need {rank} `sizes`, each a number or an index operand")

    def _is_size(self, size: object) -> bool:
        if isinstance(size, Value):
            return size in self._op.operands and size.type == INDEX
        return isinstance(size, int) and size >= 0

    def _alias(self, kind: Alias, value: Value) -> Alias:
        source = self._tensor(kind.operand)
        if own := self._registry.tensor_like(value.type):
            return replace(kind, buffer_type=lambda *_: own.buffer_type(value.type))
        if kind.buffer_type is None:
            if source.type != value.type:
                raise self._fault(f"need a `buffer_type` to view a {source.type} as a {value.type}")
            return kind
        infer = guarded(kind.buffer_type, f"`buffer_type` of '{self._op.name}'", self._where)
        visible = with_properties(self._op)

        def checked(_: Op, buffer: Type) -> Type | None:
            found = infer(visible, buffer)
            if found is None and getattr(buffer, "layout", None) is None:
                raise self._fault(f"refuse even a {buffer}, so no copy could help")
            if found is not None:
                self._buffer(found, value.type)
            return found

        return replace(kind, buffer_type=checked)

    def _buffer(self, buffer: object, tensor: Type) -> None:
        if own := self._registry.tensor_like(tensor):
            agrees = buffer == own.buffer_type(tensor)
        else:
            assert isinstance(tensor, TensorType)
            wanted = tensor.shape, tensor.element
            agrees = isinstance(buffer, MemRefType) and (buffer.shape, buffer.element) == wanted
        if not agrees:
            raise self._fault(f"give {buffer} as the buffer of a {tensor}")

    def _operand(self, position: object) -> Value:
        count = len(self._op.operands)
        if not isinstance(position, int) or not 0 <= position < count:
            raise self._fault(f"name operand {position!r}, but it has {count}, counted from 0")
        return self._op.operands[position]

    def _tensor(self, position: object) -> Value:
        value = self._operand(position)
        if not self._is_tensor(value.type):
            raise self._fault(f"take operand #{position} for a tensor, but it is a {value.type}")
        return value

    def _is_tensor(self, type_: Type) -> bool:
        return isinstance(type_, TensorType) or self._registry.tensor_like(type_) is not None

    def _list(self, found: object, name: str) -> list[Any]:
        if not isinstance(found, list | tuple | range):
            raise self._fault(f"need a list as `{name}`, not {found!r}")
        return list(found)

    def _fault(self, cause: str) -> InputError:
        note = self._where, "the op is described here"
        return InputError(self._op.location, f"the effects of '{self._op.name}' {cause}", (note,))
