"""Which lead frames the policy decides on."""

import random
from dataclasses import dataclass


@dataclass(frozen=True)
class DecisionGrid:
    """Decision n is the first lead frame at or after `opens_ns(n)`.

    The grid lies on the stamps' own clock, so every reader of a stream finds the same one.
    `jitter` delays each opening by up to that share of the period.
    """

    period_ns: int
    jitter: float = 0.0
    seed: int = 0

    def opens_ns(self, n: int) -> int:
        if not self.jitter:
            return n * self.period_ns
        delay = self.jitter * random.Random(f"{self.seed}/{n}").random()
        return n * self.period_ns + int(delay * self.period_ns)

    def index(self, time_ns: int) -> int:
        """Return the last decision that opened at or before `time_ns`."""
        n = time_ns // self.period_ns
        return n if time_ns >= self.opens_ns(n) else n - 1
