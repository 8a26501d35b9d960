"""Bufferize one drawn program, and check the result on each of its inputs."""

from __future__ import annotations

import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import insitu
from insitu._fuzz.mixing import mixed
from insitu._prove import prove
from insitu._run import meanings_of
from insitu._tool import Refusal, run_tool, seconds_for_a_run
from insitu._verdict import gist
from insitu._verify import demands_of
from insitu.ir import InputError, MemRefType, Program, TensorType, parse, write
from insitu.ir.program import is_function, is_public
from insitu.ir.workspace import constant_bytes, workspaces
from insitu.rules.options import Options
from insitu.verify.campaign import Trial
from insitu.verify.check import check
from insitu.verify.interpret.machine import BRIDGES
from insitu.verify.native import llvm
from insitu.verify.outcome import Outcome
from insitu.verify.strategies import Example
from insitu.verify.strategies.steps.bufferization import MUST_WRITE_ARGUMENT

OUTPUT_NAME = "<output>"
_STEPS = 50_000  # far more than a drawn program takes, unless shrinking has left it an endless loop


@dataclass(frozen=True, slots=True)
class Subject:
    """The bufferizer under test: a command, or else insitu."""

    options: Options
    tool: str | None
    mixed: tuple[str, ...] = ()  # the options that are drawn for each program
    proves: bool = True

    def options_for(self, example: Example) -> Options:
        # No plan can both keep an argument and write it, so that option is not drawn there.
        unfit = ["keep_arguments"] * (MUST_WRITE_ARGUMENT in example.hazards)
        return mixed(self.options, set(self.mixed).difference(unfit), example.variant)

    def __call__(self, example: Example) -> Trial:
        options = self.options_for(example)
        if self.tool is None:
            return self._try_insitu(example, options)
        try:
            output = run_tool(self.tool, example.text, seconds_for_a_run(options))
        except Refusal as refusal:
            return Trial("refused", str(refusal))
        return self._checked(example, options, output)

    def confirmed(self, example: Example, trial: Trial) -> str:
        """The message of a failure, with what a native run has to add."""
        if not trial.kind.startswith("wrong") or not llvm.is_installed():
            return trial.message
        check_on = _checker(example, parse(trial.output, OUTPUT_NAME), self.options_for(example))
        return check_on(trial.arguments, then=trial.then, native=True).message

    def _try_insitu(self, example: Example, options: Options) -> Trial:
        try:
            done = insitu.bufferize(example.program, options)
            text, chosen = done.text, done.report.moves_chosen
        except InputError as error:
            if _may_refuse(options, example, error):
                return Trial("refused", str(error))
            return Trial("failed", str(error), f"refusal: {gist(str(error))}")
        except Exception as error:
            return crash(error)
        trial = self._checked(example, options, text.encode())
        if trial.verdict == "right" and trial.has_tensors and not _is_partial(options):
            message = f"{OUTPUT_NAME}:1:1: error: an op is left on tensors"
            trial = replace(trial, verdict="failed", message=message, kind="tensors", output=text)
        if trial.verdict == "right" and _overfills_fast_memory(done.program, options):
            message = f"{OUTPUT_NAME}:1:1: error: a workspace is larger than the fast memory"
            trial = replace(trial, verdict="failed", message=message, kind="capacity", output=text)
        return replace(trial, moves=frozenset(move for move in chosen if chosen[move]))

    def _checked(self, example: Example, options: Options, printed: bytes) -> Trial:
        text = printed.decode(errors="surrogateescape")
        try:
            output = parse(printed, OUTPUT_NAME)
        except InputError as error:
            return Trial("failed", str(error), f"invalid: {gist(str(error))}", text)
        trial = _ran(example, output, options)
        if self.proves:
            trial = _with_proof(trial, example, output, options)
        if trial.verdict == "failed":
            trial = replace(trial, output=write(output) if b"\0" in printed else text)
        return replace(trial, copies=_adds_copies(example, output), has_tensors=_tensors(output))


def _checker(example: Example, output: Program, options: Options) -> Callable[..., Outcome]:
    keywords = {"extensions": meanings_of(options.plugins), **demands_of(options)}
    return partial(check, example.program, output, example.function, max_steps=_STEPS, **keywords)


def _ran(example: Example, output: Program, options: Options) -> Trial:
    """Where a global is used, each input is followed by the next in a second call."""
    check_on, trial = _checker(example, output, options), Trial("right")
    refusals = []  # of inputs beyond the bounds of static code
    for at, arguments in enumerate(example.inputs):
        outcome = check_on(arguments, then=example.inputs[at - 1])
        if outcome.verdict == "wrong":
            return _wrong(outcome.message, arguments, outcome.then)
        if outcome.is_refused:
            refusals.append(Trial("undecided", outcome.message))
        elif outcome.verdict != "right":
            trial = Trial("undecided", outcome.message)
    if refusals and len(refusals) == len(example.inputs):
        return refusals[0]
    return trial


def _with_proof(trial: Trial, example: Example, output: Program, options: Options) -> Trial:
    """A proof of an output that ran wrong is a failure of its own kind, and the gravest."""
    ran_wrong = trial.verdict == "failed"
    try:
        proof = prove(
            example.program, options, against=output, function=example.function, search=False
        )
    except Exception as error:
        return trial if ran_wrong else crash(error)
    if proof.verdict == "proved" and ran_wrong:
        note = f"{OUTPUT_NAME}:1:1: note: and yet the prover proves this output"
        trial = replace(trial, message=f"{trial.message}\n{note}", kind=f"proved but {trial.kind}")
    elif proof.verdict == "undecided" and not ran_wrong:
        trial = replace(trial, doubt=proof.message)
    return replace(trial, proof=proof.verdict)


def _wrong(message: str, arguments: Sequence[Any] | None, then: Sequence[Any] | None) -> Trial:
    return Trial("failed", message, f"wrong: {gist(message)}", arguments=arguments, then=then)


def died(cause: str) -> Trial:
    return Trial("failed", cause, "crash")


def crash(error: Exception) -> Trial:
    place = traceback.extract_tb(error.__traceback__)[-1]
    kind = f"crash: {type(error).__name__} at {Path(place.filename).name}:{place.lineno}"
    return Trial("failed", "".join(traceback.format_exception(error)).rstrip(), kind)


def _may_refuse(options: Options, example: Example, error: InputError) -> bool:
    """True if the options make demands that a valid program may be unable to meet."""
    if options.keep_arguments and MUST_WRITE_ARGUMENT in example.hazards:
        return True
    if options.dealloc and not options.bufferize_function_boundaries:
        return True  # a callee's buffer that is returned as a tensor cannot be freed
    if options.static and error.cause.startswith("--static "):
        return True  # a recursion, a size without a bound, or a result that has no place
    if options.fast_memory and "what the program itself puts there" in error.cause:
        return True
    limits = (options.rules, options.plugins, options.without_exemptions, options.dialect_filter)
    return any(limits) or options.memory_limit is not None or options.must_infer_memory_space


def _overfills_fast_memory(output: Program, options: Options) -> bool:
    if not (options.static and options.fast_space):
        return False
    space, capacity = options.fast_space
    for function in filter(is_public, filter(is_function, output.module.walk())):
        types = (function.body.arguments[at].type for at in workspaces(function))
        fast = (x for x in types if isinstance(x, MemRefType) and x.space == space)
        if sum(map(constant_bytes, fast)) > capacity:
            return True
    return False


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
