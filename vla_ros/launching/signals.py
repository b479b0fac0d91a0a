"""The signals on which every one of our processes ends in good order."""

import signal


def ending_signals() -> list[signal.Signals]:
    """Return Ctrl-C, SIGQUIT, `kill` and a closed terminal, unless `nohup` has ruled that out."""
    hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
    return [signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, *hang_up]
