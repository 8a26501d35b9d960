"""MLIR's syntax for pipelines and for the options of a pass."""

from __future__ import annotations

import re

from insitu._tool import Misuse

PASS = "one-shot-bufferize"
_CLOSERS = {"(": ")", "{": "}", "[": "]", '"': '"', "'": "'"}
_NESTED = re.compile(r"\s*([\w.-]+)\s*\((.*)\)\s*", re.DOTALL)
_ONE_SHOT = re.compile(rf"\s*{PASS}\s*(?:\{{(.*)\}})?\s*", re.DOTALL)


def cut_pipeline(pipeline: str) -> tuple[list[str], list[str]]:
    """The pipelines around each `one-shot-bufferize`, and the options of each of those."""
    if not (found := _NESTED.fullmatch(pipeline)):
        return [pipeline], []  # the tool will say what is wrong with it
    stages: list[list[str]] = [[]]
    options = []
    for element in _split(found[2], ","):
        if one_shot := _ONE_SHOT.fullmatch(element):
            options.append(one_shot[1] or "")
            stages.append([])
        elif _holds_one_shot(element):
            raise Misuse(f"{PASS} must run on the outermost module, and not in '{element.strip()}'")
        else:
            stages[-1].append(element)
    return [f"{found[1]}({','.join(stage)})" for stage in stages], options


def _holds_one_shot(element: str) -> bool:
    if nested := _NESTED.fullmatch(element):
        return any(map(_holds_one_shot, _split(nested[2], ",")))
    return bool(_ONE_SHOT.fullmatch(element))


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
