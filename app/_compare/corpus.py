"""Finds the programs to compare, and hands each to an executor."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from insitu import _sandbox
from insitu._compare.comparison import Comparison
from insitu._compare.details import Detail
from insitu._compare.journal import Journal
from insitu._compare.program import Answers, compare_program
from insitu._compare.request import BadRequest, Request, chosen_strategies, named_tools
from insitu._compare.rows import Row
from insitu._compare.runs import File, names
from insitu._compare.summary import STEPS
from insitu._files import Source, as_program, make_folder
from insitu._filters import Named, check_filters, has_filters, narrowed
from insitu._provenance import insitu_version, recorded
from insitu._tool import seconds_for_a_run
from insitu.ir import InputError, Location, write
from insitu.ir.reader import load
from insitu.rules.options import Options

if TYPE_CHECKING:
    from insitu._sites import Cost, Order
    from insitu._strategy import Strategy

_SUFFIXES = (".mlir", ".mlirbc")


def compare(
    sources: Source | Iterable[Source],
    options: Options | None = None,
    *,
    strategies: Sequence[str] | None = None,
    tools: Sequence[str] | Mapping[str, str] = (),
    orders: Mapping[str, Order | Strategy] | None = None,
    costs: Mapping[str, Cost] | None = None,
    each_move: bool = False,
    trade_off: bool = False,
    parts: bool = False,
    check: bool = True,
    details: bool = False,
    outputs: str | os.PathLike[str] | None = None,
    timeout: float | None = None,
    jobs: int = 1,
    executor: Executor | None = None,
    resume: str | os.PathLike[str] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Comparison:
    """Run each strategy, One-Shot and each contender on programs, files, or the files in folders.

    A program that fails, crashes or takes too long becomes rows that say so. Raises InputError if
    a path leads to no program, and ValueError for a bad argument. `progress` is told how many
    programs are done, and how many there are. With `details`, the page of a single program also
    shows each strategy's buffers and copies.
    """
    options = options or Options()
    request = Request(
        options=options,
        strategies=chosen_strategies(strategies, options),
        tools=named_tools(tools),
        orders=dict(orders or {}),
        costs=dict(costs or {}),
        each_move=each_move,
        trade_off=trade_off,
        parts=parts,
        check=check,
        outputs=None if outputs is None else os.fspath(outputs),
        timeout=2 * seconds_for_a_run(options) + 30 if timeout is None else timeout,
    )
    if jobs < 1:
        raise BadRequest("jobs must be one or more")
    is_many = isinstance(sources, Iterable) and not isinstance(sources, str | bytes)
    is_many = is_many and not hasattr(sources, "operation")  # an MLIR op iterates over its regions
    files = list(_files(cast(Iterable[Source], sources if is_many else [sources])))
    journal = Journal(resume, request) if resume is not None else None
    if journal:
        options = journal.continued([file for file in files if isinstance(file, File)])
        request = replace(request, options=options)
    if request.outputs is not None:
        make_folder(request.outputs)
    request = replace(request, detailed=details and len(files) == 1)
    if "peak" in options.criteria:  # the peak that is minimized must be the one that is shown
        request = replace(request, options=replace(options, dealloc=True))

    finished: dict[int, list[Row]] = {}
    waiting: dict[int, tuple[File, list[Row]]] = {}
    for at, file in enumerate(files):
        if isinstance(file, InputError):
            finished[at] = _lost(file.location.file, request, "failed", str(file))
            continue
        known = journal.rows(file) if journal and not request.detailed else []  # it has no details
        if known and not (parts and all(row.series != "parts" for row in known)):
            finished[at] = [row for row in known if parts or row.series != "parts"]
        else:
            waiting[at] = file, known

    run = uuid.uuid4().hex
    shown: dict[str, Detail] = {}
    futures: dict[Future[Answers], int] = {}
    tell = progress or (lambda done, count: None)
    with ExitStack() as stack:
        executor = executor or stack.enter_context(ThreadPoolExecutor(jobs))
        stack.callback(_sandbox.end, run)
        stack.callback(lambda: [future.cancel() for future in futures])
        own = _requests(run, request, files) if has_filters(options) else {}
        for at, task in waiting.items():
            futures[executor.submit(compare_program, run, own.get(at, request), *task)] = at
        tell(len(finished), len(files))
        for future in as_completed(futures):
            at = futures[future]
            if error := future.exception():  # no fault of the program's, so a resumed run retries
                cause = f"the executor failed: {type(error).__name__}: {error}"
                cause = str(error) if isinstance(error, _sandbox.Exhausted) else cause
                finished[at] = _lost(waiting[at][0].name, request, "crashed", cause)
            else:
                finished[at], shown = future.result()
                if journal:
                    journal.add(waiting[at][0], finished[at])
            tell(len(finished), len(files))
    rows = tuple(row for at in sorted(finished) for row in finished[at])
    return Comparison(
        options.criteria,
        rows,
        shown,
        insitu_version=insitu_version(),
        options=recorded(request.options),
        request=request.recorded(),
    )


def _requests(run: str, request: Request, files: Sequence[File | InputError]) -> dict[int, Request]:
    """Each program's filters name only what it has. Raises UnknownName if none has a name."""
    named: dict[int, Named] = {}
    for at, file in enumerate(files):
        if isinstance(file, File):
            with suppress(_sandbox.Died):  # its rows will say why
                (named[at],) = _sandbox.stream(run, request.timeout, partial(names, file))
    if named:
        check_filters(request.options, named.values(), "<programs>")
    return {at: replace(request, options=narrowed(request.options, named[at])) for at in named}


def _files(sources: Iterable[Source]) -> Iterator[File | InputError]:
    """Within a folder, a file that cannot be read is no reason to stop."""
    seen: set[str] = set()
    for source in sources:
        if not isinstance(source, str | os.PathLike):
            program = as_program(source)
            yield File(program.name, write(program, debug_info=True).encode())
            continue
        for path in paths_of(os.fspath(source)):
            if os.path.abspath(path) in seen:
                continue
            seen.add(os.path.abspath(path))
            try:
                data, name = load(path)
                yield File(_printable(name), data)
            except InputError as error:
                if path == os.fspath(source):
                    raise
                yield InputError(Location(_printable(path)), error.cause)


def paths_of(given: str) -> list[str]:
    """The programs in a folder, or else the path itself."""
    if given == "-" or not os.path.isdir(given):
        return [given]
    folder = Path(given)
    paths = [p for p in folder.rglob("*") if p.suffix.lower() in _SUFFIXES]
    paths = [p for p in paths if p.is_file() or not p.exists()]  # a broken link gets its row
    if not paths:
        raise InputError(Location(str(folder)), "the folder holds no .mlir or .mlirbc file")
    return list(map(str, sorted(paths)))


def _printable(name: str) -> str:
    """A file's name may hold bytes that are no text."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _lost(program: str, request: Request, status: str, message: str) -> list[Row]:
    blank = Row(
        program=program,
        strategy="",
        status=status,
        message=message,
        insitu_version=insitu_version(),
    )
    steps = [replace(blank, strategy=step, series="parts") for step in STEPS if request.parts]
    return [replace(blank, strategy=name) for name in request.names] + steps
