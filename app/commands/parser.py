"""An argument parser whose switches may also be spelled as LLVM's: `--flag=true`, `--flag=0`."""

from __future__ import annotations

import argparse
from collections.abc import Iterable
from typing import Any

_TRUE, _FALSE = ("true", "True", "TRUE", "1"), ("false", "False", "FALSE", "0")


class Parser(argparse.ArgumentParser):
    def flags(self) -> dict[str, bool]:
        """Each name without its dashes, and whether it needs a value."""
        return {flag.lstrip("-"): a.nargs != 0 for flag, a in self._option_string_actions.items()}

    def parse_known_args(self, args: Iterable[str] | None = None, namespace: Any = None) -> Any:
        words, rest = [], iter(args or ())
        switched_off: dict[str, bool] = {}  # the value that each then has
        for word in rest:
            flag, equals, value = word.partition("=")
            action = self._option_string_actions.get(flag)
            if word == "--":
                words += [word, *rest]
            elif action is None or (meaning := _meaning(action, flag)) is None:
                words.append(word)
            elif equals and value in _FALSE:
                switched_off[action.dest] = not meaning
            elif equals and value not in _TRUE:
                self.error(f"argument {flag}: '{value}' is none of true, false, 1 and 0")
            else:
                switched_off.pop(action.dest, None)
                words.append(flag)
        namespace, unknown = super().parse_known_args(words, namespace)
        vars(namespace).update(switched_off)
        return namespace, unknown


def _meaning(action: argparse.Action, flag: str) -> bool | None:
    """What a switch stores. None for any other flag."""
    if isinstance(action, argparse.BooleanOptionalAction):
        return not flag.startswith("--no-")
    return action.const if action.nargs == 0 and isinstance(action.const, bool) else None
