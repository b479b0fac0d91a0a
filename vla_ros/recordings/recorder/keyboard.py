"""Lets an operator mark episodes with Enter, where no motion_node marks them."""

from collections.abc import Callable, Generator, Iterator
from queue import SimpleQueue
from threading import Thread

from vla_ros.names import OUTCOME, STATE
from vla_ros.recordings.recorder.episode_splitter import EpisodeSplitter

_OUTCOMES_BY_ANSWER = {
    "": "unknown",
    "y": "success",
    "yes": "success",
    "n": "failure",
    "no": "failure",
}


class Keyboard:
    """Reads standard input on a thread of its own, so that no prompt holds up the recording."""

    def __init__(
        self, splitter: EpisodeSplitter, say: Callable[[str], None], now_ns: Callable[[], int]
    ) -> None:
        self._splitter, self._say, self._now_ns = splitter, say, now_ns
        self._lines: SimpleQueue[str | None] = SimpleQueue()
        Thread(target=self._read, daemon=True).start()

    def prompts(self) -> Iterator[None]:
        """Yield whenever there is nothing to do, until the episodes or standard input end."""
        splitter = self._splitter
        while not splitter.done:
            if (yield from self._ask("Press Enter to start an episode.")) is None:
                return
            self._mark(STATE, "running")
            try:
                yield from self._ask("Recording. Press Enter to end the episode.")
            finally:
                self._mark(STATE, "idle")
            if splitter.needs_outcome:
                answer = yield from self._ask("Did it succeed? y, n, or 'word: detail'.")
                word, colon, detail = (answer or "").partition(":")
                word = word.strip().lower()
                self._mark(OUTCOME, _OUTCOMES_BY_ANSWER.get(word, word) + colon + detail)
            while splitter.busy:
                yield

    def _mark(self, topic: str, text: str) -> None:
        self._splitter.mark(topic, text, self._now_ns())

    def _ask(self, question: str) -> Generator[None, None, str | None]:
        self._say(question)
        while self._lines.empty():
            yield
        if (line := self._lines.get()) is None:
            self._lines.put(None)  # for the next question too
        return line

    def _read(self) -> None:
        # Not sys.stdin: Python aborts at exit if a thread still holds that buffer's lock.
        try:
            with open(0, "rb", buffering=0, closefd=False) as keys:
                for line in keys:
                    self._lines.put(line.decode(errors="replace").strip())
        finally:
            self._lines.put(None)
