"""What forbids any motion, from outside: a halt, a second motion_node, another commander."""

# `ros2 topic pub` repeats once a second, and nothing may start between two of its messages.
_HALT_LASTS_NS = 1_500_000_000
_RIVAL_LASTS_NS = 1_000_000_000
_COMMANDER_LASTS_NS = 500_000_000  # by then an arm that it set off is seen to move

RIVAL = "another motion_node is running in this namespace. End one of them"


class Interlocks:
    """Each stands for a while after it was last heard of."""

    def __init__(self) -> None:
        self._halt_ns = self._rival_ns = self._commander_ns = 0
        self._commander = ""

    def on_halt(self, halt: bool) -> None:
        self._halt_ns = _HALT_LASTS_NS * halt

    def on_rival(self) -> None:
        self._rival_ns = _RIVAL_LASTS_NS

    def on_commander(self, reason: str) -> None:
        self._commander, self._commander_ns = reason, _COMMANDER_LASTS_NS

    def advance(self, elapsed_ns: int) -> None:
        self._halt_ns -= elapsed_ns
        self._rival_ns -= elapsed_ns
        self._commander_ns -= elapsed_ns

    def obstacle(self) -> str:
        if self._halt_ns > 0:
            return "vla/halt is true. Publish false, or stop publishing it"
        if self._rival_ns > 0:
            return RIVAL
        return self._commander if self._commander_ns > 0 else ""
