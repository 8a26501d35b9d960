"""What a stored result records of how it was made."""

from __future__ import annotations

import json
import os
from dataclasses import asdict
from functools import cache
from typing import Any

from insitu.rules.options import Options


@cache
def insitu_version() -> str:
    from importlib.metadata import version  # which takes long to load

    return version("insitu")


def recorded(options: Options) -> dict[str, Any]:
    """Every option as JSON holds it, defaults included, so that `Options(**recorded)` works."""
    text = json.dumps(asdict(options) | {"objective": options.criteria}, default=os.fspath)
    return dict(json.loads(text, parse_constant=lambda infinity: None))  # which is no limit
