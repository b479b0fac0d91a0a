"""Notices that a node, or the program that started it, has been suspended or has ended.

Ctrl-Z reaches every process of `ros2 launch` or `ros2 run`, but of `vla-ros run` only the parent,
and SIGSTOP can reach any one of them. So both the signals and the parent's state are watched.
"""

import os
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

# Ctrl-Z, and a background job's reading of its terminal. No node reads one itself.
_TERMINAL_STOPS = (signal.SIGTSTP, signal.SIGTTIN)
# Enough of /proc/PID/stat for the state, which follows the id and a name of up to 15 bytes.
_STAT_BYTES = 64


class JobControl:
    """Once this is made, Ctrl-Z no longer stops the process until `obey` is called.

    Args:
        longest_freeze_s: A longer time between two looks counts as a suspension, and so does any
            SIGCONT. That covers SIGSTOP, a paused container and a computer's sleep. With None,
            this process may be frozen without that counting.
    """

    def __init__(self, longest_freeze_s: float | None = None) -> None:
        self._longest_freeze_s, self._looked_s = longest_freeze_s, float("inf")
        self._parent = os.getppid()
        self._parents_stat: int | None = None
        with suppress(OSError):  # the first process of a container has no parent
            path = Path(f"/proc/{self._parent}/task/{self._parent}/stat")
            self._parents_stat = os.open(path, os.O_RDONLY)
        self._signalled = self._stop_is_due = False
        if threading.current_thread() is not threading.main_thread():
            return  # the signals are for the program that has put this node on a thread
        for number in _TERMINAL_STOPS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._on_stop)
        signal.signal(signal.SIGCONT, self._on_continue)

    def was_suspended(self) -> bool:
        """Whether the parent is suspended now, or this process has been since the last call."""
        frozen = False
        if self._longest_freeze_s is not None:
            before_s, self._looked_s = self._looked_s, time.clock_gettime(time.CLOCK_BOOTTIME)
            frozen = self._looked_s - before_s > self._longest_freeze_s
        if self._signalled:
            self._signalled = False
            return True
        return frozen or self._parent_is_suspended()

    def parent_has_ended(self) -> bool:
        """True once, at the first call after it."""
        before, self._parent = self._parent, os.getppid()
        return self._parent != before

    def obey(self) -> None:
        """Stop this process now, if Ctrl-Z has asked for that and a shell is waiting for it.

        A parent in the same job has stopped for the shell already. It may be continued at any
        moment, and a process that stopped just after that would stay stopped.
        """
        if self._stop_is_due:
            self._stop_is_due = False
            with suppress(ProcessLookupError):
                if os.getpgid(os.getppid()) != os.getpgrp():
                    os.kill(os.getpid(), signal.SIGSTOP)

    def _on_stop(self, *_: object) -> None:
        self._signalled = self._stop_is_due = True

    def _on_continue(self, *_: object) -> None:
        self._stop_is_due = False
        self._signalled |= self._longest_freeze_s is not None

    def _parent_is_suspended(self) -> bool:
        if self._parents_stat is None:
            return False
        try:
            stat = os.pread(self._parents_stat, _STAT_BYTES, 0)
        except OSError:  # it has ended
            return False
        return stat.rpartition(b") ")[2].startswith(b"T")
