"""The move `rowwise`: run an op that reads a whole row before it writes it over its dead input."""

from __future__ import annotations

from collections.abc import Iterator

from insitu.rules.model.graph import Offer
from insitu.rules.moves.overwrite import may_die
from insitu.rules.moves.survey import Survey, inputs_like


def rowwise(survey: Survey) -> Iterator[Offer]:
    if "rowwise" not in survey.options.moves:
        return
    for site in survey.tensors:
        if site.by_rows:
            for each in may_die(survey, site, inputs_like(site)):
                yield Offer("rowwise", site, each, borrows=True)
