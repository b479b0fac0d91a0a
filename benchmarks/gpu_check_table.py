"""The table of `make gpu-check`: one row for each figure or check."""

import sys
import traceback
from contextlib import contextmanager


class Table:
    def __init__(self):
        self._rows, self._reasons = [("Model", "Check", "Figure", "Limit", "Result")], []
        self.failed = False

    def add(self, model, check, figure=None, limit=None):
        """Add a check that has passed, or a figure, which fails if it is over its limit."""
        result = "ok" if figure is None or limit is not None else ""
        if limit is not None and not figure <= limit:
            result, self.failed = "FAILED", True
        numbers = ("" if number is None else f"{number:.3g}" for number in (figure, limit))
        self._rows.append((model, check, *numbers, result))
        # A run that is cut short still shows how far it came.
        print(*filter(None, self._rows[-1]), sep=" | ", file=sys.stderr, flush=True)

    @contextmanager
    def attempt(self, model, check):
        """Turn an error into a failed row, so that the other checks still run."""
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self._rows.append((model, check, "", "", "FAILED"))
            self._reasons.append(f"{model}, {check}: {str(error) or repr(error)}".splitlines()[0])
            self.failed = True

    def __str__(self):
        widths = [max(map(len, column)) for column in zip(*self._rows, strict=True)]
        lines = [
            "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
            for row in self._rows
        ]
        return "\n".join([*lines, "", *self._reasons, "FAILED" if self.failed else "Passed"])
