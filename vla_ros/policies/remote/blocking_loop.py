"""Runs asyncio code as an ordinary blocking call with a deadline.

Only the asyncio client of `websockets` can give up a send to a peer that has stopped reading.
Its loop runs on the calling thread, which saves two thread switches a request.
"""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

Result = TypeVar("Result")
# A cancellation passes through nested tasks one pass of the loop at a time, and so does a close.
_SETTLING_PASSES = 8


class BlockingLoop:
    """An event loop that runs only during `run`, for one thread at a time."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._task: asyncio.Task[Any] | None = None

    def run(self, work: Coroutine[Any, Any, Result], deadline: float) -> Result:
        """Return the result of `work`.

        Args:
            work: What to run. If this raises, call `settle` next.
            deadline: When to cancel it, in seconds on `time.monotonic`.

        Raises:
            TimeoutError: It was cancelled, by the deadline or by `interrupt`.
        """
        self._task = task = self._loop.create_task(work)
        timer = self._loop.call_at(deadline, task.cancel)
        try:
            return self._drive(lambda: self._loop.run_until_complete(task))
        except asyncio.CancelledError:
            raise TimeoutError from None
        finally:
            timer.cancel()
            self._task = None
            task.cancel()  # in case Ctrl-C has ended the wait

    def settle(self) -> None:
        """Let cancelled work unwind and aborted sockets close, which takes a few passes."""
        for _ in range(_SETTLING_PASSES):
            self._loop.call_soon(self._loop.stop)
            self._drive(self._loop.run_forever)

    def interrupt(self) -> None:
        """From any thread: cancel the work in progress, or else the next."""
        with suppress(RuntimeError):  # the loop has been closed
            self._loop.call_soon_threadsafe(lambda: self._task and self._task.cancel())

    def close(self) -> None:
        self._loop.close()

    def _drive(self, run_loop: Callable[[], Result]) -> Result:
        if not _thread_runs_a_loop():
            return run_loop()
        # A notebook's thread already runs a loop, and asyncio allows one to a thread.
        with ThreadPoolExecutor(1) as thread:
            result = thread.submit(run_loop)
            try:
                return result.result()
            finally:
                if not result.done():
                    self.interrupt()


def _thread_runs_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
