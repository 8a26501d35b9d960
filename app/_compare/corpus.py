"""Finds the programs to compare, and hands each to an executor."""

from __future__ import annotations

import hashlib
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import cast

from insitu._compare import sandbox
from insitu._compare.details import Detail
from insitu._compare.journal import Journal
from insitu._compare.program import ONE_SHOT, Answers, Request, compare_program
from insitu._compare.results import Comparison, Row
from insitu._compare.runs import File
from insitu._files import Source
from insitu.ir import InputError, Location, Program, write
from insitu.ir.reader import load
from insitu.rules.options import STRATEGIES, Options

_SUFFIXES = (".mlir", ".mlirbc")


class BadRequest(ValueError):
    """The caller is at fault, whatever the programs."""


def compare(
    sources: Source | Iterable[Source],
    options: Options | None = None,
    *,
    strategies: Sequence[str] | None = None,
    tools: Sequence[str] = (),
    each_move: bool = False,
    trade_off: bool = False,
    details: bool = False,
    timeout: float | None = None,
    jobs: int = 1,
    executor: Executor | None = None,
    resume: str | os.PathLike[str] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Comparison:
    """Run each strategy, One-Shot and each tool on programs, files, or the files in folders.

    A program that fails, crashes or takes too long becomes rows that say so. Raises InputError if
    a path leads to no program, and ValueError for a bad argument. `progress` is told how many
    programs are done, and how many there are. With `details`, the page of a single program also
    shows each strategy's buffers and copies.
    """
    options = options or Options()
    request = Request(
        options=options,
        strategies=_strategies(strategies, options),
        tools=tuple(dict.fromkeys([tools] if isinstance(tools, str) else tools)),
        each_move=each_move,
        trade_off=trade_off,
        timeout=2 * options.time_limit + 30 if timeout is None else timeout,
    )
    _check(request, jobs)
    is_one = isinstance(sources, Program | str | os.PathLike)
    files = list(_files(cast(Iterable[Source], [sources] if is_one else sources)))
    question = _question(request)
    keys = [_key(question, file) for file in files]
    journal = Journal(resume) if resume is not None else None
    finished = dict(journal.finished) if journal else {}
    if details and len(files) == 1:  # a journal keeps none, so the program runs again
        request, finished = replace(request, detailed=True), {}
    waiting: dict[str, File] = {}
    for key, file in zip(keys, files, strict=True):
        if isinstance(file, InputError):
            finished[key] = _lost(file.location.file, request, "failed", str(file))
        elif key not in finished:
            waiting[key] = file

    run = uuid.uuid4().hex
    shown: dict[str, Detail] = {}
    futures: dict[Future[Answers], str] = {}
    tell = progress or (lambda done, count: None)
    with ExitStack() as stack:
        executor = executor or stack.enter_context(ThreadPoolExecutor(jobs))
        stack.callback(sandbox.end, run)
        stack.callback(lambda: [future.cancel() for future in futures])
        for key, file in waiting.items():
            futures[executor.submit(compare_program, run, request, file)] = key
        tell(len(files) - len(waiting), len(files))
        for done, future in enumerate(as_completed(futures), len(files) - len(waiting) + 1):
            key = futures[future]
            if error := future.exception():  # no fault of the program's, so a resumed run retries
                cause = f"the executor failed: {type(error).__name__}: {error}"
                finished[key] = _lost(waiting[key].name, request, "crashed", cause)
            else:
                finished[key], shown = future.result()
                if journal:
                    journal.add(key, finished[key])
            tell(done, len(files))
    return Comparison(options.criteria, tuple(row for k in keys for row in finished[k]), shown)


def _strategies(given: Sequence[str] | None, options: Options) -> tuple[str, ...]:
    known = (*STRATEGIES, ONE_SHOT)
    if given is None:
        given = known if options.strategy == "optimal" else [ONE_SHOT]
    given = given.split(",") if isinstance(given, str) else given
    for name in given:
        if name not in known:
            raise BadRequest(f"unknown strategy '{name}': choose from {', '.join(known)}")
    return tuple(dict.fromkeys(["optimal", options.strategy, *given]))


def _check(request: Request, jobs: int) -> None:
    if jobs < 1:
        raise BadRequest("jobs must be one or more")
    if not request.timeout > 0:
        raise BadRequest("timeout must be more than zero")
    if request.options.test_analysis_only:
        raise BadRequest("test-analysis-only gives no buffer program to compare")
    for command in request.tools:
        if "{}" not in command:
            raise BadRequest(f"the tool '{command}' needs {{}} where the program's file goes")


def _files(sources: Iterable[Source]) -> Iterator[File | InputError]:
    """Within a folder, a file that cannot be read is no reason to stop."""
    seen: set[str] = set()
    for source in sources:
        if isinstance(source, Program):
            yield File(source.name, write(source, debug_info=True).encode())
            continue
        is_folder = os.fspath(source) != "-" and os.path.isdir(source)
        for path in _programs_in(Path(source)) if is_folder else [os.fspath(source)]:
            if os.path.abspath(path) in seen:
                continue
            seen.add(os.path.abspath(path))
            try:
                data, name = load(path)
                yield File(_printable(name), data)
            except InputError as error:
                if not is_folder:
                    raise
                yield InputError(Location(_printable(path)), error.cause)


def _programs_in(folder: Path) -> list[str]:
    paths = [p for p in folder.rglob("*") if p.suffix.lower() in _SUFFIXES]
    paths = [p for p in paths if p.is_file() or not p.exists()]  # a broken link gets its row
    if not paths:
        raise InputError(Location(str(folder)), "the folder holds no .mlir or .mlirbc file")
    return list(map(str, sorted(paths)))


def _printable(name: str) -> str:
    """A file's name may hold bytes that are no text."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _lost(program: str, request: Request, status: str, message: str) -> list[Row]:
    return [
        Row(program=program, strategy=name, status=status, message=message)
        for name in (*request.strategies, *request.tools)
    ]


def _question(request: Request) -> bytes:
    """All that the rows depend on, but for the program."""
    extensions = [load(os.fspath(p))[0] for p in (*request.options.rules, *request.options.plugins)]
    return repr((request, extensions)).encode()


def _key(question: bytes, file: File | InputError) -> str:
    if isinstance(file, InputError):
        return str(file)
    return hashlib.sha256(b"\0".join([question, file.name.encode(), file.data])).hexdigest()
