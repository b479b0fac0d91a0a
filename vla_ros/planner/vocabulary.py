"""The answers that a planner may give: one word of each part, between commas."""

from collections.abc import Mapping, Sequence
from itertools import product

Decision = dict[str, str]


class Vocabulary:
    """Every answer that can be made from `words`, which lists the words of each part."""

    def __init__(self, words: Mapping[str, Sequence[str]]) -> None:
        self.words = words
        self.answers = [", ".join(each) for each in product(*words.values())]
        self._by_spelling = {_plain(answer): answer for answer in self.answers}

    def parse(self, text: str) -> Decision:
        """Return each part's word, or nothing unless the whole text is one answer.

        Case, spaces around the words and a closing full stop do not count.
        """
        answer = self._by_spelling.get(_plain(text))
        return dict(zip(self.words, answer.split(", "), strict=True)) if answer else {}


def _plain(text: str) -> tuple[str, ...]:
    return tuple(word.strip().casefold() for word in text.strip().removesuffix(".").split(","))
