"""All that plugins have registered."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import field

from insitu.rules.model.registry import Registry

if TYPE_CHECKING:
    from insitu.verify.interpret.meanings import Meaning


class Extensions(Registry):
    meanings: dict[str, Meaning] = field(default_factory=dict)
    # What `Plugin.draw` was given: a name, operand types, result types and attributes.
    drawn: list[tuple[str, tuple[str, ...], tuple[str, ...], str]] = field(default_factory=list)
