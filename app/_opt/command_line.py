"""Cuts an `mlir-opt` command line at each `one-shot-bufferize`."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from insitu._opt.pipelines import PASS, PRELOAD, Bufferization, cut_pipeline, options_as_flags
from insitu._tool import Misuse
from insitu.ir.reader import load

# What shapes the output goes to the last stage alone: most of it would spoil the hand-over.
_OF_THE_OUTPUT = re.compile(
    r"o|output-split-marker|emit-bytecode.*|elide-resource-data-from-bytecode|mlir-elide-.*"
    r"|mlir-pretty-debuginfo|mlir-use-nameloc-as-prefix|mlir-print-(op-generic|debuginfo"
    r"|local-scope|skip-regions|value-users|unique-ssa-ids|elementsattrs-.*)"
)
_DEALLOCATION = re.compile("buffer-deallocation-pipeline|ownership-based-buffer-deallocation")


@dataclass
class CommandLine:
    """There is one stage more than there are bufferizations."""

    passes: list[list[str]] = field(default_factory=lambda: [[]])  # the arguments of each stage
    bufferizations: list[Bufferization] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    shared: list[str] = field(default_factory=list)  # for every stage
    last: list[str] = field(default_factory=list)
    own: list[str] = field(default_factory=list)  # insitu's flags, for every bufferization
    splitting: list[str] = field(default_factory=list)  # --split-input-file, as it was given
    output: str = "-"
    verifies_diagnostics: bool = False

    def deallocates_after(self, bufferization: int) -> bool:
        later = (word for stage in self.passes[bufferization + 1 :] for word in stage)
        return any(map(_DEALLOCATION.search, later))

    def stage(self, position: int) -> list[str]:
        """The tool's arguments. Only the first stage reads the user's file, with its markers."""
        arguments = [*self.shared, *self.passes[position]]
        if position == len(self.bufferizations):
            arguments += self.last
        if position > 0:
            return arguments + (["--split-input-file"] if self.splitting else [])
        dashes = ["--"] if any(name.startswith("-") for name in self.files) else []
        return [*arguments, *self.splitting, *dashes, *self.files]


def cut(words: Sequence[str], tools: Mapping[str, bool], ours: Mapping[str, bool]) -> CommandLine:
    """`tools` and `ours` say of each flag whether it needs a value. Any other is a pass."""
    line, preloads, reproduces = CommandLine(), list[str](), False
    for name, value, given in _arguments(words, {**ours, **tools}):
        if name is None:
            line.files += given
        elif name == PASS:
            line.bufferizations.append(Bufferization(options_as_flags(value)))
            line.passes.append([*preloads])
        elif name in ("p", "pass-pipeline"):
            (first, *later), found = cut_pipeline(value)
            line.bufferizations += found
            line.passes[-1] += [f"--pass-pipeline={first}"] if found else given
            line.passes += ([f"--pass-pipeline={pipeline}"] for pipeline in later)
        elif name == "split-input-file":
            line.splitting += given
        elif _OF_THE_OUTPUT.fullmatch(name):
            line.last += given
            line.output = value if name == "o" else line.output
        elif name in tools:
            line.shared += given
            line.verifies_diagnostics |= name == "verify-diagnostics"
            reproduces |= name == "run-reproducer"
        elif name in ours:
            line.own += [f"--{given[0].lstrip('-')}", *given[1:]]
        else:
            line.passes[-1] += given
            preloads += given if name == PRELOAD else []
    if reproduces and line.bufferizations:
        raise Misuse("--run-reproducer needs all the passes in one run of the tool")
    return line


def _arguments(
    words: Sequence[str], needs_value: Mapping[str, bool]
) -> Iterator[tuple[str | None, str, list[str]]]:
    """Each flag's name, its value and the words that spell it. A file has no name."""
    rest = iter(words)
    for word in rest:
        if word == "--":
            yield None, "", list(rest)
        elif word == "-" or not word.startswith("-"):
            yield None, "", [word]
        else:
            name, equals, value = word.lstrip("-").partition("=")
            if equals or not needs_value.get(name):
                yield name, value, [word]
            elif (following := next(rest, None)) is not None:
                yield name, following, [word, following]
            else:
                raise Misuse(f"{word} needs a value")


def expanded(words: Sequence[str], within: tuple[str, ...] = ()) -> Iterator[str]:
    """With the words of each response file, `@FILE`, in its place."""
    for word in words:
        path = word[1:]
        if not word.startswith("@") or not os.path.isfile(path):
            yield word
            continue
        if path in within:
            raise Misuse(f"{word} includes itself")
        try:
            inner = shlex.split(os.fsdecode(load(path)[0]))
        except ValueError as error:
            raise Misuse(f"cannot read {word}: {str(error).lower()}") from None
        yield from expanded(inner, (*within, path))
