"""Finds which of several objects an instruction names."""

import re
from collections.abc import Sequence

from vla_ros.config.planner import INSTRUCTION
from vla_ros.errors import ConfigError


class Objects:
    """The words that fill one blank of a question, such as red, green and blue for {color}."""

    def __init__(self, blank: str, names: Sequence[str]) -> None:
        by_spelling = {_plain(name): " ".join(name.split()) for name in names if name.strip()}
        if blank == INSTRUCTION or len(by_spelling) < 2:
            raise ConfigError(
                f"--object needs a blank other than '{INSTRUCTION}' and at least two names, such "
                "as color=red,green,blue."
            )
        self.blank, self.names = blank, list(by_spelling.values())
        self._by_spelling = by_spelling
        # The longest first, so that "red cup" is not also read as "cup".
        choices = "|".join(map(re.escape, sorted(by_spelling, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![^\W_])(?:{choices})(?![^\W_])")

    def named_in(self, instruction: str) -> str | None:
        """Return the name that the instruction has, or None if it has none or several."""
        found = set(self._pattern.findall(_plain(instruction)))
        return self._by_spelling[found.pop()] if len(found) == 1 else None


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())
