"""The orders of the greedy strategies, for `Experiment.solve` and for orders built on them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from insitu._sites import Site

__all__ = ["bottom_up", "bottom_up_from_terminators", "random", "top_down"]


def bottom_up(sites: Iterable[Site]) -> list[Site]:
    """The last op first, and an op before those in its regions. This is One-Shot's default."""
    return _ranked(sites, "bottom-up")


def top_down(sites: Iterable[Site]) -> list[Site]:
    """The first op first, and an op after those in its regions."""
    return _ranked(sites, "top-down")


def bottom_up_from_terminators(sites: Iterable[Site]) -> list[Site]:
    """What is yielded or returned and the ops that it may alias, and then the rest backwards."""
    return _ranked(sites, "bottom-up-from-terminators")


def random(sites: Iterable[Site]) -> list[Site]:
    """Shuffled by the experiment's `analysis_fuzzer_seed`."""
    return _ranked(sites, "random")


def _ranked(sites: Iterable[Site], order: str) -> list[Site]:
    return sorted(sites, key=lambda site: site._ranks[order])
