"""The move `inplace`: the buffer that the program names, or a new one. It is always on."""

from __future__ import annotations

from collections.abc import Iterator

from insitu.rules.model.contents import is_worth_keeping
from insitu.rules.model.graph import Offer, Rank
from insitu.rules.moves.survey import Survey


def inplace(survey: Survey) -> Iterator[Offer]:
    for site in survey.tensors:
        base = site.base
        if not site.may_move:
            if base:
                is_copied = site.source and is_worth_keeping(survey.graph, site.source, base)
                yield Offer(
                    "inplace", site, base, site.source if is_copied else None, rank=Rank.STAY
                )
        elif (site.pin and site.pin.message) or site.sizes is None:
            borrows = bool(site.pin and site.pin.borrows)
            yield Offer("inplace", site, base, borrows=borrows, rank=Rank.STAY)
        else:
            if base and base.space == site.space and not survey.is_hopeless(site, base):
                yield Offer("inplace", site, base, borrows=site.borrows, rank=Rank.STAY)
            yield Offer("fresh", site, None, survey.contents(site), rank=Rank.FRESH)
