"""Turn a tensor program into the buffer program that moves the fewest bytes."""

from __future__ import annotations

import argparse

from insitu.commands.flags import add_options


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser)


def execute(arguments: argparse.Namespace) -> int:
    raise NotImplementedError
