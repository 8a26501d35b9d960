"""Turn a tensor program into the buffer program that moves the fewest bytes."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import insitu
from insitu.commands.flags import UsageError, add_options, options_from
from insitu.commands.paths import check_apart

if TYPE_CHECKING:
    from insitu._files import Content, Source
    from insitu._filters import Named
    from insitu.analysis.conclusion import Planned

SEPARATOR = "// -----"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="MLIR text or bytecode, or - for stdin")
    parser.add_argument("-o", "--output", metavar="OUT", default="-", help="default: stdout")
    parser.add_argument("--report", metavar="R.json", help="write costs, bounds and times")
    parser.add_argument("--header", metavar="FILE.h", help="write C that calls each function")
    parser.add_argument("--prove", action="store_true", help="write nothing unless it is proved")
    parser.add_argument("--mlir-print-debuginfo", action="store_true", help="print locations")
    form = parser.add_mutually_exclusive_group().add_argument
    form("--mlir-print-op-generic", action="store_true", help="print what other MLIRs can read")
    form("--emit-bytecode", action="store_true", help="write bytecode, and not text")
    parser.add_argument(
        "--split-input-file", action="store_true", help=f"a line `{SEPARATOR}` ends a program"
    )
    add_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    from insitu._files import as_program, write_files

    options = options_from(arguments)
    check_sense(options, arguments, is_split=arguments.split_input_file)
    extras = [arguments.report, arguments.header]
    check_apart(extras, [arguments.file], options)
    check_apart([*extras, arguments.output], [], options)  # -o may replace the program
    if arguments.split_input_file:
        if arguments.emit_bytecode:
            raise UsageError("bytecode holds one program, so --split-input-file cannot emit it")
        return _split(arguments, options)
    source = as_program(arguments.file, options) if arguments.prove else arguments.file
    done = with_progress(source, options)
    if arguments.prove and (status := proof_status(source, done, options)):
        return status
    printer = partial(done._print, **_form(arguments))
    texts: dict[str, Content] = {
        arguments.output: done._emit_bytecode if arguments.emit_bytecode else printer
    }
    if arguments.header:
        texts[arguments.header] = header_for(arguments.header, done)
    if arguments.report:
        report = done.report  # its times go on to include the printing
        texts[arguments.report] = lambda file: file.write(report.to_json().encode())
    write_files(texts)
    return 0


def check_sense(options: insitu.Options, arguments: argparse.Namespace, *, is_split: bool) -> None:
    if arguments.prove and options.test_analysis_only:
        raise UsageError("--test-analysis-only gives no buffer program to prove")
    if arguments.report and is_split:
        raise UsageError("a report is of one program, so --split-input-file has none")
    if arguments.header and (is_split or options.test_analysis_only):
        raise UsageError("--header needs one buffer program")


def header_for(path: str, done: insitu.Bufferized) -> str:
    """Its identifiers start with the file's name."""
    return done.to_header(os.path.splitext(os.path.basename(path))[0])


def _form(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        "debug_info": arguments.mlir_print_debuginfo,
        "generic": arguments.mlir_print_op_generic,
    }


def _split(arguments: argparse.Namespace, options: insitu.Options) -> int:
    """If a part fails, standard output gets the rest, and a file nothing."""
    from insitu._files import write_files
    from insitu.ir.reader import load

    text, status = each_part(*load(arguments.file), options, arguments.prove, _form(arguments))
    if status == 0 or arguments.output == "-":
        write_files({arguments.output: text})
    return status


def each_part(
    data: bytes, name: str, options: insitu.Options, proves: bool, form: Mapping[str, Any]
) -> tuple[str, int]:
    """The outputs and the status. Every part is tried, and one that fails is left empty."""
    from insitu._files import as_program
    from insitu._filters import check_filters, has_filters, named_in, narrowed

    if has_filters(options) and (named := _named_in_parts(data, name)):
        check_filters(options, named, name)
    texts, status = [], 0
    for part in parts(data):
        try:
            program = insitu.parse(part, name)
            own = narrowed(options, named_in(program)) if has_filters(options) else options
            program = as_program(program, own)
            done = with_progress(program, own)
            failure = proof_status(program, done, own) if proves else 0
            texts.append("" if failure else done.to_text(**form))
            status = status if status == 1 else failure or status
        except insitu.InputError as error:
            print(error, file=sys.stderr)
            texts.append("")
            status = 1
    return f"{SEPARATOR}\n".join(texts), status


def _named_in_parts(data: bytes, name: str) -> list[Named]:
    """Empty if a part cannot be read: it may hold any name, and gets an error of its own."""
    from insitu._filters import named_in

    try:
        return [named_in(insitu.parse(part, name)) for part in parts(data)]
    except insitu.InputError:
        return []


def proof_status(source: Source, done: insitu.Bufferized, options: insitu.Options) -> int:
    """What is proved is the text that the user gets, read back."""
    from insitu.commands.prove import STATUSES, diagnostics, summary

    output = insitu.parse(done.to_text(debug_info=True), done.program.name)
    proof = insitu.prove(source, options, against=output)
    if proof.verdict != "proved":
        print(diagnostics(proof), summary(proof), sep="\n", file=sys.stderr)
    return STATUSES[proof.verdict]


def parts(data: bytes) -> Iterator[bytes]:
    """Each after as many empty lines as precede it, so that its locations are the file's."""
    lines = 0
    for part in re.split(rb"(?m)^[ \t]*%b[ \t\r]*$" % SEPARATOR.encode(), data):
        yield b"\n" * lines + part
        lines += part.count(b"\n")


def with_progress(source: Source, options: insitu.Options) -> insitu.Bufferized:
    with _progress_bar() as progress:
        done = insitu.bufferize(source, options, progress=progress)
    if remark := _remark(done._planned):
        print(remark, file=sys.stderr)
    return done


def _remark(planned: Planned) -> str:
    """One line, if the search was cut short or the optimal strategy has not proved its plan."""
    words = []
    if planned.cut_short_by:
        cause = "Ctrl-C" if planned.cut_short_by == "interrupt" else "--time-limit"
        words.append(f"cut short by {cause}: writing the best legal plan so far")
    is_open = planned.strategy == "optimal" and planned.standing.status == "feasible"
    limit, peak = planned.problem.graph.options.memory_limit, planned.finished.cost.peak
    if is_open and (whole := planned.least_peak_without_trades) is not None:
        amount = f"peak is {peak:,}; " if limit is None else ""
        words.append(f"the plan is feasible: {amount}no bound covers split and recompute")
        words += [f"without them no peak is below {whole:,}"] if whole else []
    elif is_open:
        first, found = next(iter(planned.standing.criteria.items()))
        cost, bound = found.cost, found.bound
        gap = f"a gap of {(cost - bound) / cost:.1%}"
        words.append(f"the plan is feasible: {first} is {cost:,}, none is below {bound:,}, {gap}")
    if words and limit is not None:
        words.insert(0, f"fits in {limit:,} bytes, with a peak of {peak:,}")
    return "; ".join(words)


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    if not sys.stderr.isatty():  # a build should not wait for rich to load
        yield lambda done, count: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("analysing", total=None)

        def update(done: int, count: int) -> None:
            doing = f"searching part {done + 1:,} of {count:,} (Ctrl-C takes the best so far)"
            bar.update(task, completed=done, total=count, description=doing)

        yield update
