"""Users' names, made safe for C and C++."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from itertools import chain, count

# A name always follows a prefix and an underscore, so only such keywords can come about.
_RESERVED = re.compile(
    r"\w+_(t|cast)|(and|or|not|xor)_eq|co_(await|return|yield)|(static|contract)_assert"
    r"|thread_local|typeof_unqual|va_(list|start|arg|copy|end)|math_errhandling"
)


def identifier(text: str, fallback: str) -> str:
    """ASCII letters and digits, joined by single underscores, since C++ reserves double ones."""
    letters = (x for x in unicodedata.normalize("NFKD", text) if not unicodedata.combining(x))
    spelled = "".join(f"u{ord(x):04x}" if x.isalnum() and not x.isascii() else x for x in letters)
    return "_".join(re.findall("[A-Za-z0-9]+", spelled)) or fallback


def escaped(text: str, unsafe: str) -> str:
    """With an octal escape for each byte that is `unsafe`, or is no printable ASCII."""
    characters = map(chr, text.encode(errors="surrogateescape"))
    return "".join(
        x if " " <= x <= "~" and x not in unsafe else f"\\{ord(x):03o}" for x in characters
    )


def comment(text: str) -> str:
    """Without a `*` it can neither end early nor nest, and without `??` it has no trigraph."""
    return "/* " + escaped(text, "*").replace("??", r"\077\077") + " */"


class Scope:
    """Hands out names that differ even in capitals."""

    def __init__(self, *, is_file: bool = False) -> None:
        self._is_file = is_file  # and so shared with the standard library
        self._taken: set[str] = set()

    def claim(self, stem: str, suffixes: Sequence[str] = ("",)) -> str:
        """The stem, numbered if it would clash with any of the suffixes after it."""
        for name in chain([stem], (f"{stem}_{number}" for number in count(2))):
            if all(self._is_free(name + suffix) for suffix in suffixes):
                break
        self._taken.update((name + suffix).upper() for suffix in suffixes)
        return name

    def _is_free(self, name: str) -> bool:
        is_reserved = self._is_file and _RESERVED.fullmatch(name)
        return not is_reserved and name.upper() not in self._taken
