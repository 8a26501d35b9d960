"""Bufferize one drawn program, and check the result on each of its inputs."""

from __future__ import annotations

import re
import traceback
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import insitu
from insitu._fuzz_tool import Refusal, run_tool
from insitu._run import meanings_of
from insitu.ir import InputError, Program, TensorType, parse, write
from insitu.rules.options import Options
from insitu.verify import llvm
from insitu.verify.campaign import Trial
from insitu.verify.check import check
from insitu.verify.machine import BRIDGES
from insitu.verify.outcome import Outcome
from insitu.verify.strategies import Example

OUTPUT_NAME = "<output>"
DIED = Trial("failed", "the process died on this program", "crash")


@dataclass(frozen=True, slots=True)
class Subject:
    """The bufferizer under test: a command, or else insitu."""

    options: Options
    tool: str | None

    def __call__(self, example: Example) -> Trial:
        if self.tool is None:
            return self._try_insitu(example)
        try:
            output = run_tool(self.tool, example.text, self.options.time_limit)
        except Refusal as refusal:
            return Trial("refused", str(refusal))
        return self._checked(example, output)

    def confirmed(self, example: Example, trial: Trial) -> str:
        """The message of a failure, with what a native run has to add."""
        if trial.arguments is None or not llvm.is_installed():
            return trial.message
        output = parse(trial.output, OUTPUT_NAME)
        return self._check(example, output, trial.arguments, native=True).message

    def _try_insitu(self, example: Example) -> Trial:
        try:
            done = insitu.bufferize(example.program, self.options)
            text, chosen = done.text, done.report.moves_chosen
        except InputError as error:
            if _may_refuse(self.options):
                return Trial("refused", str(error))
            return Trial("failed", str(error), f"refusal: {_gist(str(error))}")
        except Exception as error:
            return crash(error)
        trial = self._checked(example, text.encode())
        if trial.verdict == "right" and trial.has_tensors and not _is_partial(self.options):
            message = f"{OUTPUT_NAME}:1:1: error: an op is left on tensors"
            trial = replace(trial, verdict="failed", message=message, kind="tensors", output=text)
        return replace(trial, moves=frozenset(move for move in chosen if chosen[move]))

    def _checked(self, example: Example, printed: bytes) -> Trial:
        failure = Trial("failed", output=printed.decode(errors="surrogateescape"))
        try:
            output = parse(printed, OUTPUT_NAME)
        except InputError as error:
            return replace(failure, message=str(error), kind=f"invalid: {_gist(str(error))}")
        trial = Trial("right", copies=_adds_copies(example, output), has_tensors=_tensors(output))
        for arguments in example.inputs:
            outcome = self._check(example, output, arguments)
            if outcome.verdict == "wrong":
                return replace(
                    failure,
                    message=outcome.message,
                    kind=f"wrong: {_gist(outcome.message)}",
                    output=write(output) if b"\0" in printed else failure.output,
                    arguments=arguments,
                    copies=trial.copies,
                )
            if outcome.verdict != "right":
                trial = replace(trial, verdict="undecided", message=outcome.message)
        return trial

    def _check(
        self, example: Example, output: Program, arguments: Sequence[Any], native: bool = False
    ) -> Outcome:
        return check(
            example.program,
            output,
            example.function,
            arguments,
            leaks=self.options.dealloc,
            native=native,
            donated=self.options.donate_arguments,
            extensions=meanings_of(self.options.plugins),
        )


def crash(error: Exception) -> Trial:
    place = traceback.extract_tb(error.__traceback__)[-1]
    kind = f"crash: {type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
    return Trial("failed", "".join(traceback.format_exception(error)).rstrip(), kind)


def _gist(message: str) -> str:
    """A diagnostic's cause, without the names, numbers and types that change as it shrinks."""
    cause = message.partition("\n")[0].partition("error: ")[2]
    cause = re.split(r",|: | at \[|(?:tensor|memref)<", cause)[0]
    return " ".join(re.sub(r"[@%]\w+|\b\d+\b", "", cause).split())


def _may_refuse(options: Options) -> bool:
    """True if the options make demands that a valid program may be unable to meet."""
    limits = (options.rules, options.plugins, options.without_exemptions, options.dialect_filter)
    return any(limits) or options.memory_limit is not None or options.must_infer_memory_space


def _is_partial(options: Options) -> bool:
    return bool(options.dialect_filter) or not options.bufferize_function_boundaries


def _adds_copies(example: Example, output: Program) -> bool:
    ops = Counter(op.name for op in output.module.walk())
    return ops["memref.copy"] > 0 or ops["linalg.copy"] > example.ops.count("linalg.copy")


def _tensors(output: Program) -> bool:
    return any(
        isinstance(value.type, TensorType)
        for op in output.module.walk()
        if op.name not in BRIDGES and op.dialect != "func"
        for value in (*op.operands, *op.results)
    )
