"""Whether a bufferization is right: by a proof if there is one, and else by runs."""

from __future__ import annotations

import re
from dataclasses import replace

from insitu._prove import prove
from insitu._verify import verify
from insitu.ir import InputError, Program
from insitu.rules.options import Options
from insitu.verify.obligations import ALLOCATORS

_EXAMPLES = 20


def verdict_on(
    source: Program, output: Program, options: Options, *, is_foreign: bool
) -> tuple[str, str]:
    """`proved`, `verified`, `wrong` or `undecided`, and for the last two the reason.

    Another tool answers for its results, and not for promises that only insitu makes.
    """
    if is_foreign:
        if any(op.name in ALLOCATORS for op in output.module.walk()):
            options = replace(options, static=False, max_size=None)
        options = replace(options, dealloc=False, keep_arguments=False, results_owned=False)
    try:
        proof = prove(source, options, against=output, search=False, paired=not is_foreign)
        if proof.verdict == "proved":
            return "proved", ""
        found = verify(source, options, against=output, examples=_EXAMPLES, paired=not is_foreign)
    except InputError as error:
        return "undecided", str(error)
    return "verified" if found.verdict == "right" else found.verdict, found.message


def gist(message: str) -> str:
    """A diagnostic's cause, without the names, numbers and types that change as it shrinks."""
    cause = message.partition("\n")[0].partition("error: ")[2]
    cause = re.split(r",|: | at \[|(?:tensor|memref)<", cause)[0]
    return " ".join(re.sub(r"[@%]\w+|\b\d+\b", "", cause).split())
