"""Simulated time, the clocks that read it, and links that mistreat their messages."""

import heapq
import itertools
import random

_EPOCH_NS = 1_700_000_000_000_000_000
_ORDINARY_LOSS = 0.005


class Events:
    def __init__(self, clocks):
        self.t, self._t_ns = 0.0, 0
        self._offsets_ns = {name: _EPOCH_NS + round(s * 1e9) for name, s in clocks.items()}
        self._heap, self._order = [], itertools.count()

    def clock_ns(self, name="host"):
        return self._offsets_ns[name] + self._t_ns

    def set_clock(self, which, step_ns):
        for name in self._offsets_ns:
            self._offsets_ns[name] += step_ns * (which in (name, "all"))

    def at(self, t, action, *arguments):
        heapq.heappush(self._heap, (t, next(self._order), action, arguments))

    def every(self, period_s, phase_s, action):
        def tick(count):
            action()
            self.at(phase_s + count * period_s, tick, count + 1)

        self.at(phase_s, tick, 1)

    def run(self, until):
        while self._heap[0][0] < until:
            self.t, _, action, arguments = heapq.heappop(self._heap)
            self._t_ns = round(self.t * 1e9)
            action(*arguments)


class Link:
    """Even with no fault it delays, jitters, and loses one message in 200."""

    def __init__(self, name, scenario, events, receive, delay_s=0.0005):
        self._events, self._receive, self._delay_s = events, receive, delay_s
        self._rng = random.Random(f"{scenario.seed} {name}")
        self._faults = [
            fault
            for fault in scenario.faults
            if fault.target and isinstance(fault.target, str) and name.startswith(fault.target)
        ]
        self._last, self._queue_ends = None, 0.0

    def send(self, *message):
        t, rng = self._events.t, self._rng
        faults = {f.kind: f.amount for f in self._faults if f.on(t)} if self._faults else {}
        if "frozen" in faults and self._last:
            message = self._last
        self._last = message
        if "silence" in faults or rng.random() < faults.get("loss", _ORDINARY_LOSS):
            return
        arrival = t + self._delay_s * (1 + 2 * rng.random()) + faults.get("delay", 0)
        self._queue_ends = arrival = max(arrival, self._queue_ends)
        if "reordering" in faults and rng.random() < 0.5:
            arrival += faults["reordering"] * rng.random()
        self._events.at(arrival, self._receive, *message)
        if "duplicates" in faults:
            self._events.at(arrival + faults["duplicates"] * rng.random(), self._receive, *message)
