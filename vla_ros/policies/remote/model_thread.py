"""Runs a server's model away from its event loop, which goes on answering pings and /healthz."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

import numpy as np

from vla_ros.policies.policy import Policy
from vla_ros.policies.remote.codec import finite
from vla_ros.timeline import Observation

Reply = dict[str, Any]


@dataclass(frozen=True)
class _Job:
    observation: Observation
    is_wanted: Callable[[], bool]
    outcome: "asyncio.Future[Reply | BaseException | None]"


class ModelThread:
    """Predicts for one request at a time, in the order of their arrival.

    It is a daemon thread. An executor's would keep the process alive while a model hangs.
    """

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._work, name="model", daemon=True)
        self._thread.start()

    async def infer(self, observation: Observation, is_wanted: Callable[[], bool]) -> Reply | None:
        """Wait for a turn at the model, and return the reply or raise what the model raised.

        Args:
            observation: The request.
            is_wanted: Asked when its turn comes. If not, it is skipped and None is returned.
        """
        job = _Job(observation, is_wanted, asyncio.get_running_loop().create_future())
        self._jobs.put(job)
        outcome = await job.outcome
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def stop(self, timeout_s: float) -> None:
        """Give an inference in progress `timeout_s` to end."""
        self._jobs.put(None)
        self._thread.join(timeout_s)

    def _work(self) -> None:
        while job := self._jobs.get():
            outcome: Reply | Exception | None
            try:
                outcome = self._predict(job.observation) if job.is_wanted() else None
            except Exception as error:
                outcome = error
            except BaseException as error:  # a back end's sys.exit() must not end this thread
                outcome = RuntimeError(f"the model raised {error!r}")
            with suppress(RuntimeError):  # the server has shut down
                job.outcome.get_loop().call_soon_threadsafe(_deliver, job, outcome)

    def _predict(self, observation: Observation) -> Reply:
        started = time.perf_counter()
        # A copy, because the back end may reuse its array for the next client.
        actions = np.array(self._policy.predict(observation), dtype=np.float64)
        if not finite(actions):
            raise FloatingPointError("the model's actions hold NaN or infinity")
        return {"actions": actions, "policy_timing": {"infer_ms": ms_since(started)}}


def ms_since(started: float) -> float:
    """`started` is in seconds on `time.perf_counter`."""
    return 1e3 * (time.perf_counter() - started)


def _deliver(job: _Job, outcome: Reply | Exception | None) -> None:
    if not job.outcome.cancelled():
        job.outcome.set_result(outcome)
