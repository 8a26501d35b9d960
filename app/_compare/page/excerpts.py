"""The lines of the source that a strategy's copies and mistakes are about."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from insitu._explain.records import AuditedCopy, Copy, Mistake
from insitu._explain.results import Audit, Explanation

_SHORT = 80  # lines: such a program is shown whole
_CONTEXT = 2  # lines on either side of a mark


@dataclass(slots=True)
class Line:
    number: int = 0
    text: str = ""
    skipped: int = 0  # lines that are left out just before it
    is_involved: bool = False  # it defines, writes or reads in some copy's conflict
    copies: list[tuple[str, int, Copy]] = field(default_factory=list)  # with kind and rank by cost
    audited: list[AuditedCopy] = field(default_factory=list)
    mistakes: list[Mistake] = field(default_factory=list)


def marked_lines(explanation: Explanation | Audit, most: int) -> list[Line]:
    marks: defaultdict[int, Line] = defaultdict(Line)
    if isinstance(explanation, Audit):
        for audited in explanation.copies[:most]:
            if audited.at:
                marks[audited.at.location.line].audited.append(audited)
    else:
        for kind, each in (("copy", explanation.copies), ("refill", explanation.refills)):
            for rank, copy in enumerate(each[:most], 1):
                marks[copy.at.location.line].copies.append((kind, rank, copy))
                for mention in filter(None, (copy.definition, copy.write, copy.read)):
                    marks[mention.location.line].is_involved = True
        for mistake in explanation.mistakes[:most]:
            marks[mistake.at.location.line].mistakes.append(mistake)

    source = explanation.lines
    numbers = range(1, len(source) + bool(source and source[-1]))  # a last newline ends no line
    near = {n + step for n in marks for step in range(-_CONTEXT, _CONTEXT + 1)}
    lines: list[Line] = []
    for number in numbers:
        if len(numbers) <= _SHORT or number in near:
            line = marks[number]
            line.number, line.text = number, source[number - 1]
            line.skipped = number - 1 - (lines[-1].number if lines else 0)
            lines.append(line)
    return lines
