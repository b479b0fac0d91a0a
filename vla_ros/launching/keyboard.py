"""The space bar, which pauses and resumes a replay."""

import os
import select
import signal
import sys
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

TOGGLE_PAUSE = signal.SIGUSR1
"""How the process that has the terminal passes the key on to the player."""

_STDIN = 0


@contextmanager
def space_bar() -> Iterator[Callable[[], bool]]:
    """Give a function that says, without waiting, whether the key was pressed since its last call.

    A pipe, and the terminal of a background job, are left alone.
    """
    if not _in_foreground():
        yield lambda: False
        return
    settings = termios.tcgetattr(_STDIN)
    try:
        tty.setcbreak(_STDIN)
        print("The space bar pauses and resumes.", file=sys.stderr)
        yield _pressed
    finally:
        with suppress(termios.error):  # the terminal has been closed
            termios.tcsetattr(_STDIN, termios.TCSAFLUSH, settings)


def _in_foreground() -> bool:
    try:
        return os.tcgetpgrp(_STDIN) == os.getpgrp()
    except OSError:
        return False


def _pressed() -> bool:
    waiting = _in_foreground() and select.select([_STDIN], [], [], 0)[0]
    return bool(waiting) and os.read(_STDIN, 1024).count(b" ") % 2 == 1
