"""How much an arm is slowed along its steps, so that its plans stay clear of what is near."""

# Shares of the steps' own pace. The last leaves a plan a few millimetres to go.
SHARES = (1.0, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32)
# A force sample may be waiting, so one update tries no more plans than this.
_TRIES = 3


class Pace:
    """Each plan first tries twice the pace of the last, and halves that until it is clear.

    Attributes:
        blocked: Whether even the slowest plan was not clear.
        waits_for_arm: Whether it was the other arm that slowed or blocked it.
    """

    def __init__(self) -> None:
        self.blocked = self.waits_for_arm = False
        # As indices of SHARES: the next plan's first try, the last plan's, and what that needed.
        self._first = self._taken = self._needed = 0

    @property
    def slowed(self) -> bool:
        return self._taken > 0

    @property
    def own_share(self) -> float:
        """The pace that it needs for anything but the other arm."""
        return 1.0 if self.waits_for_arm else SHARES[self._needed]

    def shares_to_try(self, at_most: float) -> list[float]:
        """Return the shares for this update's attempts, the quickest first."""
        return [share for share in SHARES[self._first :] if share <= at_most][:_TRIES]

    def on_clear(self, share: float) -> None:
        self._taken = SHARES.index(share)
        self._needed = self._first
        self._first, self.blocked = max(self._first - 1, 0), False
        self.waits_for_arm = self.waits_for_arm and self.slowed

    def on_too_near(self, share: float, between_arms: bool) -> None:
        self._first = min(SHARES.index(share) + 1, len(SHARES) - 1)
        self.blocked, self.waits_for_arm = share == SHARES[-1], between_arms

    def reset(self) -> None:
        """Start again at full pace."""
        self.blocked = self.waits_for_arm = False
        self._first = self._taken = self._needed = 0
