"""Synchronisation and FrameSkip: chooses frames by time, then reads every stream at those times."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from vla_ros.config import Config, Platform, to_ns
from vla_ros.contract import Contract
from vla_ros.errors import InputError
from vla_ros.timeline.decisions import DecisionGrid
from vla_ros.timeline.force import TARE_NS, ForceHistory, Window, Wrench
from vla_ros.timeline.frames import Frame
from vla_ros.timeline.joints import JointHistory
from vla_ros.timeline.observation import Draft, Slot, Snapshot
from vla_ros.timeline.series import Series, StreamReport
from vla_ros.timeline.slots import choose_slots, history_aims


class Timeline:
    """Takes samples in any order, and gives a snapshot for each decision from `advance`.

    The driver (a node, a bag reader or the simulator) supplies arrival times and the clock.
    With `every_frame`, as in training, each lead frame is a decision.

    Attributes:
        instruction: Applies to every decision that closes after it is set.
        tare: Subtracted from the force. If unset, it is measured before the first decision.
        decisions: How many decisions have closed.
        refusals: How many of those gave no snapshot, for each reason.
    """

    def __init__(self, contract: Contract, config: Platform, every_frame: bool = False) -> None:
        if isinstance(config, Config):
            config.check_against(contract)
        self.contract = contract
        self.instruction = ""
        self.tare: Wrench | None = None
        self.decisions = 0
        self.refusals: Counter[str] = Counter()

        sampling = config.sampling
        self._grid = DecisionGrid(1)
        if not every_frame:
            period_ns = contract.decision_period_ns
            self._grid = DecisionGrid(period_ns, sampling.decision_jitter, sampling.jitter_seed)
        self._tolerance_ns = contract.frame_tolerance_ns
        self._lookahead_ns = contract.force.lookahead_ns if contract.force else 0
        self._max_wait_ns = to_ns(sampling.max_wait_s) + self._lookahead_ns

        streams = [config.cameras[camera.name] for camera in contract.cameras]
        lateness_ns = to_ns(streams[0].stale_s + streams[0].latency_s) + self._max_wait_ns
        span_ns = contract.history_span_ns + 2 * self._tolerance_ns + lateness_ns
        self.cameras = {s.topic: Series[Frame](s.topic, s, span_ns) for s in streams}
        self._lead, *self._followers = self.cameras.values()
        self.joints = JointHistory(config, contract.state_joints, span_ns)
        self.force, self._negate_force = None, False
        if contract.force and config.force:
            force_span_ns = span_ns + max(contract.force_window_ns, TARE_NS)
            self.force = ForceHistory(config.force.topic, config.force, force_span_ns)
            self._negate_force = bool(contract.force.acts_on) and not config.force.acts_on_robot

        self._now_ns = 0
        self._pending: dict[int, tuple[int, int]] = {}  # decision: its frame's time, its deadline
        self._last_closed: int | None = None
        self._drafted_ns: int | None = None
        self._drafted_windows: dict[int, Window] = {}
        self._refusal: tuple[int, str] | None = None  # since when none succeeded, and why

    def add_frame(self, topic: str, stamp_ns: int, frame: Frame, arrival_ns: int) -> None:
        self._tick(arrival_ns)
        series = self.cameras[topic]
        time_ns = series.add(stamp_ns, frame, arrival_ns)
        if time_ns is None or series is not self._lead:
            return
        if arrival_ns - time_ns - series.latency_ns > series.stale_ns:
            return
        n = self._grid.index(time_ns)
        if self._last_closed is not None and n <= self._last_closed:
            return
        if n not in self._pending or time_ns < self._pending[n][0]:
            self._pending[n] = (time_ns, arrival_ns + self._max_wait_ns)

    def add_joints(
        self,
        topic: str,
        stamp_ns: int,
        names: Sequence[str],
        positions: Sequence[float],
        arrival_ns: int,
    ) -> None:
        self._tick(arrival_ns)
        self.joints.add(topic, stamp_ns, names, positions, arrival_ns)

    def add_wrench(self, stamp_ns: int, wrench: Wrench, arrival_ns: int) -> None:
        self._tick(arrival_ns)
        if self.force is not None:
            self.force.add_wrench(stamp_ns, wrench, arrival_ns)

    @property
    def has_frames(self) -> bool:
        """Whether the next decision has its frames. It may still wait for joints or force."""
        return bool(self._pending) and self._has_frames(self._next_ns)

    @property
    def complete(self) -> bool:
        """Whether the next decision has all that it needs."""
        return bool(self._pending) and self._complete(self._next_ns)

    def draft(self) -> Draft | None:
        """Return what the decision that waits has so far, once. It changes no observation."""
        if not self._pending or (time_ns := self._next_ns) == self._drafted_ns:
            return None
        frames, windows = [], {}
        for aim_ns in history_aims(self.contract, time_ns):
            with suppress(InputError):
                slot_ns = self._lead.times[self._nearest_frame(self._lead, aim_ns)]
                for series, camera in zip(
                    self.cameras.values(), self.contract.cameras, strict=True
                ):
                    if series.reached(slot_ns):
                        frames.append((series.values[self._nearest_frame(series, slot_ns)], camera))
                if self.force is not None and self.force.reached(aim_ns + self._lookahead_ns):
                    windows[aim_ns] = self._window(aim_ns)
        self._drafted_ns, self._drafted_windows = time_ns, windows
        return Draft(self.contract, time_ns, frames, list(windows.values()), self.tare)

    def advance(self, now_ns: int) -> list[Snapshot]:
        """Close the decisions that have all they need or have waited long enough, oldest first."""
        self._tick(now_ns)
        snapshots = []
        while self._pending:
            n = min(self._pending)
            time_ns, deadline_ns = self._pending[n]
            if now_ns < deadline_ns and not self._complete(time_ns):
                break
            del self._pending[n]
            joining, self._last_closed = self._last_closed is None, n
            # A reader that joins late cannot tell whether it missed this decision's real frame.
            if joining and self._grid.opens_ns(n) < time_ns <= self._lead.times[0]:
                continue
            self.decisions += 1
            try:
                snapshots.append(self._snapshot(time_ns))
                self._refusal = None
            except InputError as error:
                self.refusals[str(error)] += 1
                self._refusal = (self._refusal[0] if self._refusal else now_ns, str(error))
        return snapshots

    def problem(self, now_ns: int) -> str | None:
        """Say why there are no observations, if there are none. One lost frame is no problem."""
        for series in self.cameras.values():
            if problem := series.problem(now_ns):
                return problem
        if problem := self.joints.problem(now_ns):
            return problem
        if self.force is not None and (problem := self.force.problem(now_ns)):
            return problem
        if self._refusal and now_ns - self._refusal[0] > self._lead.stale_ns:
            return self._refusal[1]
        return None

    def reports(self, now_ns: int) -> list[StreamReport]:
        return [series.report(now_ns) for series in self._all_series()]

    def _all_series(self) -> Iterator[Series[Any]]:
        yield from self.cameras.values()
        yield from self.joints.series.values()
        if self.force is not None:
            yield self.force

    def _tick(self, now_ns: int) -> None:
        if now_ns < self._now_ns:
            for series in self._all_series():
                series.clear()
            self._pending.clear()
            self._last_closed = self._refusal = None
        self._now_ns = now_ns

    @property
    def _next_ns(self) -> int:
        return self._pending[min(self._pending)][0]

    def _has_frames(self, time_ns: int) -> bool:
        return all(camera.reached(time_ns) for camera in self._followers)

    def _complete(self, time_ns: int) -> bool:
        return (
            self._has_frames(time_ns)
            and (self.force is None or self.force.reached(time_ns + self._lookahead_ns))
            and self.joints.reached(time_ns)
        )

    def _snapshot(self, time_ns: int) -> Snapshot:
        aims_ns, force = history_aims(self.contract, time_ns), self.force
        window_at = None if force is None else self._window
        slots, windows, mask = choose_slots(aims_ns, self._slot, window_at)
        if force is not None and self.tare is None:
            self.tare = force.tare_before(time_ns)
        tare = self.tare if windows else None
        return Snapshot(self.contract, time_ns, self.instruction, slots, mask, windows, tare)

    def _window(self, aim_ns: int) -> Window:
        assert self.force is not None
        samples = self.force.window(aim_ns + self._lookahead_ns, self.contract.force_window_ns)
        drafted = self._drafted_windows.get(aim_ns)
        if drafted and drafted.samples == samples:
            return drafted
        return Window(samples, self._negate_force)

    def _slot(self, aim_ns: int) -> Slot:
        lead = self._nearest_frame(self._lead, aim_ns)
        time_ns = self._lead.times[lead]
        others = [camera.values[self._nearest_frame(camera, time_ns)] for camera in self._followers]
        return Slot((self._lead.values[lead], *others), self.joints.at(time_ns, self._tolerance_ns))

    def _nearest_frame(self, camera: Series[Frame], time_ns: int) -> int:
        index = camera.nearest(time_ns, self._tolerance_ns)
        if index is None:
            raise InputError(
                f"{camera.name} has no frame within {self._tolerance_ns / 1e6:.0f} ms of the lead "
                "camera's. Check its rate and latency_s, or raise sampling.max_wait_s if it is late"
            )
        return index
