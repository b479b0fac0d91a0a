"""Runs the model on a thread of its own, so that no callback ever waits for it."""

import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from statistics import median

from vla_ros.errors import VlaRosError
from vla_ros.inference.chunker import Chunker
from vla_ros.inference.scheduler import Scheduler
from vla_ros.messages.status import Heartbeat, MotionStatus
from vla_ros.messages.trajectory import Trajectory
from vla_ros.policies import Policy
from vla_ros.timeline import Draft, Observation, Snapshot

_STAGES = ("wait_ms", "decode_ms", "model_ms", "latency_ms")
_JOIN_S = 2.0


class InferenceThread:
    """Owns the scheduler. Its public methods are for the executor's thread, and return at once.

    `show` is given each observation after its chunk, if it has one, has been published.
    """

    def __init__(
        self,
        policy: Policy,
        chunker: Chunker,
        scheduler: Scheduler,
        now_ns: Callable[[], int],
        publish: Callable[[Trajectory], None],
        show: Callable[[Observation, Trajectory | None], None],
    ) -> None:
        self._policy, self._chunker, self._scheduler = policy, chunker, scheduler
        self._now_ns, self._publish, self._show = now_ns, publish, show
        self._lock = threading.Condition()
        self._closed = False
        self._draft: Draft | None = None
        self.failure = ""
        self._timings: deque[tuple[float, ...]] = deque(maxlen=11)
        self._thread = threading.Thread(target=self._work, name="inference", daemon=True)
        self._thread.start()

    def offer(self, snapshot: Snapshot) -> None:
        with self._lock:
            self._scheduler.offer(snapshot)
            self._draft = None
            self._lock.notify()

    def expect(self, draft: Draft) -> None:
        """If the model is idle, start on a decision that still waits for a stream."""
        with self._lock:
            if self._scheduler.wants(draft.stamp_ns):
                self._draft = draft
                self._lock.notify()

    def on_status(self, status: MotionStatus) -> None:
        with self._lock:
            self._scheduler.on_status(status)

    def heartbeat(self) -> Heartbeat:
        with self._lock:
            return self._scheduler.heartbeat(self._now_ns())

    def figures(self) -> dict[str, float]:
        """Return the scheduler's counts, and each stage's median time over the last chunks."""
        with self._lock:
            stages = zip(_STAGES, zip(*self._timings, strict=True), strict=False)
            return {
                "decisions_skipped": self._scheduler.skipped,
                "force_uncovered_s": self._scheduler.uncovered_force_ns / 1e9,
                **{name: median(times) for name, times in stages},
            }

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._lock.notify()
        self._thread.join(_JOIN_S)

    def _work(self) -> None:
        while job := self._next():
            if isinstance(job, Draft):
                with suppress(Exception):  # the decision itself meets it again, and reports it
                    job.prepare()
            else:
                self._decide(job)

    def _next(self) -> Snapshot | Draft | None:
        with self._lock:
            while not self._closed:
                if snapshot := self._scheduler.take(self._now_ns()):
                    return snapshot
                draft, self._draft = self._draft, None
                if draft is not None:
                    return draft
                self._lock.wait()
        return None

    def _decide(self, snapshot: Snapshot) -> None:
        observation, chunk, failure = None, None, ""
        try:
            waited_ms = (self._now_ns() - snapshot.stamp_ns) / 1e6
            started = time.perf_counter()
            observation = snapshot.observation()
            chunk = self._infer(observation, waited_ms, 1e3 * (time.perf_counter() - started))
        except VlaRosError as error:
            failure = str(error)
        except Exception as error:  # whatever a model raises, motion must hear of it
            failure = f"the model failed: {type(error).__name__}: {error}"
            if failure != self.failure:
                traceback.print_exc()
        self.failure = failure
        with self._lock:
            if self._scheduler.finish(failure) and chunk is not None and not self._closed:
                self._publish(chunk)
        if observation is not None:
            self._show(observation, chunk)

    def _infer(self, observation: Observation, waited_ms: float, decode_ms: float) -> Trajectory:
        started = time.perf_counter()
        chunker, scheduler = self._chunker, self._scheduler
        with self._lock:
            since_ns, speed = scheduler.running_since_ns, scheduler.speed
            instruction = scheduler.worded(observation.instruction)
        given = chunker.prepare(observation, since_ns, self._now_ns(), speed)
        if instruction != given.instruction:
            given = replace(given, instruction=instruction)
        actions = self._policy.predict(given)
        chunk = chunker.finish(actions, observation, scheduler.running_since_ns, self._now_ns())
        stages = (waited_ms, decode_ms, 1e3 * (time.perf_counter() - started))
        with self._lock:
            self._timings.append((*stages, sum(stages)))
        return chunk
