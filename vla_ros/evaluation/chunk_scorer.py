"""Asks the policy for each decision of a bag, and sets its answer beside the recorded one."""

import io
import random
import sys
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vla_ros.actions.action_space import ActionSpace
from vla_ros.errors import VlaRosError
from vla_ros.evaluation.decoding import decode_now
from vla_ros.evaluation.results import Array, Decisions, Moment, Rows
from vla_ros.messages.trajectory import Trajectory
from vla_ros.policies import Policy
from vla_ros.recordings.playback import Playback
from vla_ros.timeline import Observation, Snapshot

_Scored = tuple[float, int, Observation]  # the error, the decision, what the policy was given

_WITHHOLD_EVERY = 4
_MOMENTS = 3
_MOMENT_SPACING_NS = 1_000_000_000


class ChunkScorer:
    """The recorded arm never follows the policy, so each chunk starts from the measured state."""

    def __init__(
        self, policy: Policy, arm: list[int], space: ActionSpace, playback: Playback, seed: int
    ) -> None:
        self._policy, self._space, self._playback, self._seed = policy, space, playback, seed
        self._joints, self._arm = playback.targets.names, arm
        self._waiting: deque[tuple[int, int, Observation, Array]] = deque()
        self._span_ns = int(space.times_ns[-1])
        self._worst: list[_Scored] = []
        self._stamps_ns: list[int] = []
        self._episodes: list[int] = []
        self._model_ms = Rows()
        width, steps = len(self._joints), len(space.times_ns)
        self._measured = Rows(width)
        self._predicted, self._recorded = Rows(steps, width), Rows(steps, width)
        self._influence: dict[str, Rows] = defaultdict(lambda: Rows(width))

    def infer(self, snapshot: Snapshot) -> Trajectory | None:
        episode = self._playback.episode_at(snapshot.stamp_ns)
        if episode is None:
            return None
        decode_now(snapshot)
        number, observation = len(self._stamps_ns), snapshot.observation()
        given = self._space.observe(observation)
        chunk, model_ms = self._chunk(given, observation)
        predicted = chunk.columns(self._joints)
        if number % _WITHHOLD_EVERY == 0:
            for name, lacking in _withheld(given):
                try:
                    other = self._chunk(lacking, observation)[0].columns(self._joints)
                except VlaRosError:  # without that input the policy has no answer to compare
                    continue
                self._influence[name].append(np.abs(other - predicted).mean(axis=0))
        self._stamps_ns.append(snapshot.stamp_ns)
        self._episodes.append(episode)
        self._model_ms.append(model_ms)
        self._measured.append(self._playback.targets.measured(snapshot.stamp_ns))
        self._predicted.append(predicted)
        self._waiting.append((number, episode, given, predicted))
        return chunk

    def score(self, now_ns: int | None) -> None:
        """Score the chunks that the bag has been read past; with None, all that are left."""
        targets = self._playback.targets
        while self._waiting:
            number, episode, observation, predicted = self._waiting[0]
            if now_ns is not None and not targets.ready(
                observation.stamp_ns + self._span_ns, now_ns
            ):
                return
            due_ns = observation.stamp_ns + self._space.times_ns
            self._waiting.popleft()
            recorded = targets.steps(due_ns)
            recorded[due_ns > self._playback.episodes[episode][1]] = np.nan
            self._recorded.append(recorded)
            errors = np.abs(predicted - recorded).take(self._arm, axis=1)
            if np.isfinite(errors).any():
                self._keep_if_worst(float(np.nanmean(errors)), number, observation)

    def decisions(self) -> Decisions:
        return Decisions(
            stamp_ns=np.array(self._stamps_ns, np.int64),
            episode=np.array(self._episodes, np.int64),
            model_ms=self._model_ms.array(),
            measured=self._measured.array(),
            predicted=self._predicted.array(),
            recorded=self._recorded.array(),
            influence={name: rows.array() for name, rows in self._influence.items()},
        )

    def moments(self) -> list[Moment]:
        moments = []
        for error, number, observation in self._worst:
            seen = self._policy.images_seen(observation)
            images = {camera: [_png(slot) for slot in slots] for camera, slots in seen.items()}
            moments.append(Moment(number, error, observation.instruction, images))
        return moments

    def _chunk(self, given: Observation, observation: Observation) -> tuple[Trajectory, float]:
        _seed_everything((self._seed + observation.stamp_ns) % 2**32)
        started = time.perf_counter()
        actions = self._policy.predict(given)
        model_ms = 1e3 * (time.perf_counter() - started)
        return self._space.to_chunk(actions, observation), model_ms

    def _keep_if_worst(self, error: float, number: int, observation: Observation) -> None:
        """Neighbouring decisions fail alike, so only the worst of them is kept."""
        apart: list[_Scored] = []
        near = [(error, number, observation)]
        for kept in self._worst:
            is_near = observation.stamp_ns - kept[2].stamp_ns < _MOMENT_SPACING_NS
            (near if is_near else apart).append(kept)
        apart.append(max(near, key=lambda kept: kept[:2]))
        self._worst = sorted(apart, key=lambda kept: kept[:2], reverse=True)[:_MOMENTS]


def _withheld(observation: Observation) -> Iterator[tuple[str, Observation]]:
    if observation.force is not None:
        yield "force", replace(observation, force=np.zeros_like(observation.force))
    for camera, slots in observation.images.items():
        images = {**observation.images, camera: np.zeros_like(slots)}
        yield f"camera {camera}", replace(observation, images=images)
    yield "instruction", replace(observation, instruction="")


def _seed_everything(seed: int) -> None:
    """Make a policy that samples give the same answer in any run, and in any process."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def _png(pixels: NDArray[np.uint8]) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()
