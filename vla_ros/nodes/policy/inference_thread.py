"""Runs the model on a thread of its own, so that no callback ever waits for it."""

import threading
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from statistics import median

from vla_ros.inference.policy_loop import Inference, PolicyLoop, Request
from vla_ros.messages.status import Heartbeat, MotionStatus
from vla_ros.messages.trajectory import Trajectory
from vla_ros.timeline import Draft, Observation, Snapshot

_STAGES = ("wait_ms", "decode_ms", "model_ms", "latency_ms")
# The figures on /diagnostics are medians over this many chunks: about a second and a half.
_TIMINGS_KEPT = 11
# A model that hangs must not keep the node from deactivating.
_JOIN_S = 2.0


class InferenceThread:
    """Runs a PolicyLoop. Its public methods are for the executor's thread, and return at once.

    `show` is given each observation after its chunk, if it has one, has been published.
    """

    def __init__(
        self,
        loop: PolicyLoop,
        now_ns: Callable[[], int],
        publish: Callable[[Trajectory], None],
        show: Callable[[Observation, Trajectory | None], None],
    ) -> None:
        self._loop = loop
        self._now_ns, self._publish, self._show = now_ns, publish, show
        self._lock = threading.Condition()
        self._closed = False
        self._draft: Draft | None = None
        self.failure = ""
        self._timings: deque[tuple[float, ...]] = deque(maxlen=_TIMINGS_KEPT)
        self._thread = threading.Thread(target=self._work, name="inference", daemon=True)
        self._thread.start()

    def offer(self, snapshot: Snapshot) -> None:
        with self._lock:
            self._loop.offer(snapshot)
            self._draft = None
            self._lock.notify()

    def expect(self, draft: Draft) -> None:
        """If the model is idle, start on a decision that still waits for a stream."""
        with self._lock:
            if self._loop.scheduler.wants(draft.stamp_ns):
                self._draft = draft
                self._lock.notify()

    def on_status(self, status: MotionStatus) -> None:
        with self._lock:
            self._loop.on_status(status)

    def heartbeat(self) -> Heartbeat:
        with self._lock:
            return self._loop.heartbeat(self._now_ns())

    def figures(self) -> dict[str, float]:
        """Return the scheduler's counts, and each stage's median time over the last chunks."""
        with self._lock:
            stages = zip(_STAGES, zip(*self._timings, strict=True), strict=False)
            return {
                "decisions_skipped": self._loop.scheduler.skipped,
                "force_uncovered_s": self._loop.scheduler.uncovered_force_ns / 1e9,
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

    def _next(self) -> Request | Draft | None:
        with self._lock:
            while not self._closed:
                if request := self._loop.next_request(self._now_ns()):
                    return request
                draft, self._draft = self._draft, None
                if draft is not None:
                    return draft
                self._lock.wait()
        return None

    def _decide(self, request: Request) -> None:
        try:
            inference = self._loop.infer(request, self._now_ns)
        except Exception as error:  # whatever a model raises, motion must hear of it
            inference = Inference(failure=f"the model failed: {type(error).__name__}: {error}")
            if inference.failure != self.failure:
                traceback.print_exc()
            with suppress(Exception):  # the preview still shows what the model was given
                inference = replace(inference, observation=request.snapshot.observation())
        self.failure = inference.failure
        with self._lock:
            chunk = self._loop.finish(inference)
            if chunk is not None and not self._closed:
                self._publish(chunk)
            if not inference.failure:
                waited_ms = (request.started_ns - request.snapshot.stamp_ns) / 1e6
                stages = (waited_ms, inference.decode_ms, inference.model_ms)
                self._timings.append((*stages, sum(stages)))
        if inference.observation is not None:
            self._show(inference.observation, inference.chunk)
