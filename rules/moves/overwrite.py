"""The move `overwrite`: write an elementwise result over an input that dies there."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from insitu.rules.model.graph import Node, Offer
from insitu.rules.moves.survey import Survey, inputs_like


def overwrite(survey: Survey) -> Iterator[Offer]:
    if "overwrite" not in survey.options.moves:
        return
    for site in survey.tensors:
        if site.in_step and not site.by_rows:
            for each in may_die(survey, site, inputs_like(site)):
                yield Offer("overwrite", site, each, borrows=True)


def may_die(survey: Survey, site: Node, inputs: Iterable[Node]) -> Iterator[Node]:
    """Of some inputs that are read in step with a result, those that it may be written over."""
    if survey.is_open(site) and survey.contents(site) is None:
        for each in inputs:
            # To write over a copy of a guarded tensor, that copy would have to be paid for.
            is_free = each is not site.base and each not in survey.guarded
            if is_free and not survey.is_hopeless(site, each):
                yield each
