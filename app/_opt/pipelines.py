"""MLIR's syntax for pipelines and for the options of a pass."""

from __future__ import annotations

import re
from dataclasses import dataclass

from insitu._tool import Misuse

PASS = "one-shot-bufferize"
PRELOAD = "transform-preload-library"  # it fills the tool's memory, so each later run repeats it
_CLOSERS = {"(": ")", "{": "}", "[": "]", '"': '"', "'": "'"}
_NESTED = re.compile(r"\s*([\w.-]+)\s*\((.*)\)\s*", re.DOTALL)
_ONE_SHOT = re.compile(rf"\s*{PASS}\s*(?:\{{(.*)\}})?\s*", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Bufferization:
    flags: list[str]
    anchors: tuple[str, ...] = ()  # of the nested pipelines around it, from the outside in


def cut_pipeline(
    pipeline: str, anchors: tuple[str, ...] = ()
) -> tuple[list[str], list[Bufferization]]:
    """The pipelines around each `one-shot-bufferize`, and those passes."""
    if not (found := _NESTED.fullmatch(pipeline)):
        return [pipeline], []  # a pass, or what the tool will say is wrong
    stages: list[list[str]] = [[]]
    passes: list[Bufferization] = []
    preloads: list[str] = []
    for element in _split(found[2], ","):
        if one_shot := _ONE_SHOT.fullmatch(element):
            if found[1] not in ("builtin.module", "any"):
                raise Misuse(f"{PASS} runs on a builtin.module, and not on a {found[1]}")
            passes.append(Bufferization(options_as_flags(one_shot[1] or ""), anchors))
            stages.append([*preloads])
            continue
        nested = _NESTED.fullmatch(element)
        (first, *later), inner = cut_pipeline(element, (*anchors, nested[1]) if nested else ())
        passes += inner
        stages[-1].append(first)
        stages += ([*preloads, rest] for rest in later)
        if element.partition("{")[0].strip() == PRELOAD:
            preloads.append(element)
    return [f"{found[1]}({','.join(stage)})" for stage in stages], passes


def options_as_flags(options: str) -> list[str]:
    """`a b=c d={e,f}` gives `--a`, `--b=c` and `--d=e,f`."""
    flags = []
    for option in _split(_unwrapped(options.strip()), " \t\r\n"):
        name, equals, value = option.partition("=")
        flags.append(f"--{name}{equals}{_unwrapped(value)}")
    return flags


def _unwrapped(text: str) -> str:
    is_wrapped = len(text) > 1 and text[0] in "{'\"" and text[-1] == _CLOSERS[text[0]]
    return text[1:-1] if is_wrapped else text


def _split(text: str, separators: str) -> list[str]:
    """At the separators that stand outside brackets and quotes. Blank parts are dropped."""
    parts = [""]
    awaited: list[str] = []
    for character in text:
        if awaited and character == awaited[-1]:
            awaited.pop()
        elif character in _CLOSERS and not (awaited and awaited[-1] in "'\""):
            awaited.append(_CLOSERS[character])
        if character in separators and not awaited:
            parts.append("")
        else:
            parts[-1] += character
    if awaited:
        raise Misuse(f"a closing {awaited[-1]} is missing in '{text}'")
    return [part for part in parts if part.strip()]
