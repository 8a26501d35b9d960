"""Run an mlir-opt command line, with insitu in the place of one-shot-bufferize."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

import insitu
from insitu.commands import bufferize
from insitu.commands.flags import UsageError, add_options, check_widths, options_from
from insitu.commands.parser import Parser
from insitu.commands.paths import check_apart, check_writable

if TYPE_CHECKING:
    from insitu._opt.command_line import CommandLine
    from insitu._opt.tool import Tool

# Where they differ from those of `insitu bufferize`.
_ONE_SHOTS_DEFAULTS = (
    "--bufferize-function-boundaries=false",
    "--function-boundary-type-conversion=infer-layout-map",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--mlir-opt TOOL] ARGUMENT..."
    parser.epilog = (
        "The arguments are mlir-opt's: a file, and passes as flags or as --pass-pipeline. "
        "The options of `insitu bufferize`, with --prove, --report and --header, may stand among "
        "them, or among those of the pass: "
        "--one-shot-bufferize='bufferize-function-boundaries dealloc'."
    )
    text = "runs the other passes (default: mlir-opt or mlir-opt-22 on the PATH)"
    parser.add_argument("--mlir-opt", metavar="TOOL", help=text)


class _PassParser(Parser):
    def __init__(self) -> None:
        super().__init__(add_help=False, allow_abbrev=False)
        self.add_argument("--prove", action="store_true")
        self.add_argument("--report")
        self.add_argument("--header")
        add_options(self)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"one-shot-bufferize: {message}")


def execute(arguments: argparse.Namespace) -> int:
    from insitu._opt.command_line import cut, expanded
    from insitu._opt.tool import Tool, ToolFailed
    from insitu._tool import Misuse

    try:
        name, words = _tool_apart(list(expanded(arguments.words)))
        tool = Tool(name)
        line = cut(words, tool.flags(), _PassParser().flags())
        if line.bufferizations:
            return _run(tool, line)
        if line.own:
            raise UsageError(f"{line.own[0]} needs one-shot-bufferize among the passes")
        print("insitu: warning: no one-shot-bufferize to take the place of", file=sys.stderr)
        tool.run(words, None)
        return 0
    except Misuse as error:
        raise UsageError(str(error)) from None
    except ToolFailed as failure:
        return failure.status


def _tool_apart(words: Sequence[str]) -> tuple[str | None, list[str]]:
    name, others, rest = None, [], iter(words)
    for word in rest:
        flag, equals, value = word.partition("=")
        if flag != "--mlir-opt":
            others.append(word)
        elif not (name := value if equals else next(rest, "")):
            raise UsageError("--mlir-opt needs a value")
    return name, others


def _run(tool: Tool, line: CommandLine) -> int:
    from insitu._files import as_program, write_files
    from insitu.ir import write

    passes = [_settings(line, position) for position in range(len(line.bufferizations))]
    for _, options in passes:
        extras = [path for settings, _ in passes for path in (settings.report, settings.header)]
        check_apart(extras, line.files, options)
        check_apart([*extras, line.output], [], options)  # -o may replace the program
        check_writable(extras)
    name = line.files[0] if line.files and line.files[0] != "-" else "<stdin>"
    text, written = _without_expectations(line) if line.verifies_diagnostics else None, {}
    for position, (settings, options) in enumerate(passes):
        data = tool.hand_over(line.stage(position), text)
        form = {"debug_info": True, "generic": True}
        if anchors := line.bufferizations[position].anchors:
            parts = bufferize.parts(data) if line.splitting else [data]
            programs = [insitu.parse(part, name) for part in parts]
            outputs = _nested(programs, anchors, options, proves=settings.prove)
            output, status = f"{bufferize.SEPARATOR}\n".join(write(x, **form) for x in outputs), 0
        elif line.splitting:
            output, status = bufferize.each_part(data, name, options, settings.prove, form)
        else:
            program = as_program(insitu.parse(data, name), options)
            done = bufferize.with_progress(program, options)
            status = bufferize.proof_status(program, done, options) if settings.prove else 0
            output = done.to_text(**form)
            if settings.report:
                written[settings.report] = done.report.to_json()
            if settings.header:
                written[settings.header] = bufferize.header_for(settings.header, done)
        if status:
            return status
        text = output.encode(errors="surrogateescape")
    tool.run(line.stage(len(passes)), text)
    write_files(written)
    return 0


def _without_expectations(line: CommandLine) -> bytes | None:
    """Standard input, if that is the program. Each stage can verify only that it says nothing."""
    from insitu.ir.reader import load

    path = line.files[0] if line.files else "-"
    if path != "-" and not os.path.isfile(path):
        return None  # the tool says what is wrong, and a pipe can be read only once
    data, name = load(path)
    if re.search(rb"expected-(error|warning|remark|note)", data):
        cause = "which only one run of the tool with all the passes could verify"
        raise UsageError(f"--verify-diagnostics: {name} expects diagnostics, {cause}")
    return data if path == "-" else None


def _nested(
    parts: list[insitu.Program], anchors: Sequence[str], options: insitu.Options, *, proves: bool
) -> list[insitu.Program]:
    from insitu._files import as_program
    from insitu._filters import check_filters, named_in, narrowed
    from insitu._opt.nested import with_each_nested
    from insitu._opt.tool import ToolFailed

    def convert(module: insitu.Program) -> insitu.Program:
        own = narrowed(options, named_in(module))
        done = bufferize.with_progress(program := as_program(module, own), own)
        if proves and (status := bufferize.proof_status(program, done, own)):
            raise ToolFailed(status)
        return done.program

    check_filters(options, list(map(named_in, parts)), parts[0].name)
    return [with_each_nested(part, anchors, convert) for part in parts]


def _settings(line: CommandLine, position: int) -> tuple[argparse.Namespace, insitu.Options]:
    # MLIR's deallocation clones each result that the caller cannot free. The search should price
    # those copies, and MLIR cannot lower the clone of a view with a constant offset.
    owned = f"--results-owned={line.deallocates_after(position)}"
    flags = [*_ONE_SHOTS_DEFAULTS, owned, *line.own, *line.bufferizations[position].flags]
    settings = _PassParser().parse_args(flags)
    if getattr(settings, "static", False):  # which returns no buffer
        flags.remove(owned)
        settings = _PassParser().parse_args(flags)
    check_widths(settings)
    options = options_from(settings)
    bufferize.check_sense(options, settings, is_split=bool(line.splitting))
    if (settings.report or settings.header) and line.bufferizations[position].anchors:
        raise UsageError("a report or a header is of one module, and a nested pass may have many")
    return settings, options
