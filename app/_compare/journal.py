"""The rows of finished programs, one line of JSON for each, so that a run can resume."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from insitu._compare.results import Row
from insitu.ir import InputError, Location
from insitu.rules.cost import Cost

_HEADER = b'{"journal": "insitu compare", "version": 1}\n'


class Journal:
    """Lines are only ever added, so a run that is killed can spoil none but its last."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.fspath(path)
        self.finished: dict[str, list[Row]] = {}
        self._append(b"")
        with open(self._path, "rb") as file:
            first, lines = file.readline(), file.readlines()
        if first not in (b"", _HEADER):
            raise InputError(Location(self._path), "not a journal of `insitu compare`")
        for line in lines:
            with suppress(ValueError, KeyError, TypeError):  # cut off: its program runs again
                entry = json.loads(line)
                self.finished[entry["key"]] = [_row(fields) for fields in entry["rows"]]
        if not first:
            self._append(_HEADER)
        elif lines and not lines[-1].endswith(b"\n"):
            self._append(b"\n")

    def add(self, key: str, rows: Sequence[Row]) -> None:
        self._append(json.dumps({"key": key, "rows": list(map(asdict, rows))}).encode() + b"\n")

    def _append(self, data: bytes) -> None:
        try:
            with open(self._path, "ab") as file:
                file.write(data)
        except OSError as error:
            cause = f"cannot write the file: {error.strerror}"
            raise InputError(Location(self._path), cause) from None


def _row(fields: dict[str, Any]) -> Row:
    fields["cost"] = fields["cost"] and Cost(**fields["cost"])
    fields["moves"] = tuple(fields["moves"])
    return Row(**fields)
