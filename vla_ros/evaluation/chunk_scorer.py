"""Asks the policy for each decision of a bag, and sets its answer beside the recorded one."""

import io
import random
import sys
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vla_ros.actions.action_space import ActionSpace
from vla_ros.contract import Contract
from vla_ros.errors import VlaRosError
from vla_ros.evaluation.decoding import decode_now
from vla_ros.evaluation.results import Array, Decisions, Moment, Rows
from vla_ros.inference.policy_loop import Inference, PolicyLoop, Request
from vla_ros.recordings.playback import Playback
from vla_ros.timeline import Observation

_Scored = tuple[float, int, Observation]  # the error, the decision, what the policy was given

# Withholding each input costs an inference apiece, so only every fourth decision has it done.
_WITHHOLD_EVERY = 4
# How many of a bag's worst decisions the report shows.
_WORST_MOMENTS_PER_BAG = 3
# Decisions closer than this fail alike, and count as one moment.
_MOMENT_SPACING_NS = 1_000_000_000


class ChunkScorer:
    """Runs the policy on a bag's decisions, and collects its chunks beside the recorded targets.

    The recorded arm never follows the policy, so each chunk starts from the measured state.

    Args:
        loop: The policy side of the control loop.
        arm: The columns of the playback's joints that are not grippers.
        space: Turns the model's actions into joint targets.
        playback: The bag, which gives the episodes and the recorded targets.
        seed: With a decision's stamp, seeds the policy's random numbers.
    """

    def __init__(
        self, loop: PolicyLoop, arm: list[int], space: ActionSpace, playback: Playback, seed: int
    ) -> None:
        self._loop, self._policy = loop, loop.policy
        self._space, self._playback, self._seed = space, playback, seed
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

    def infer(self, request: Request, done_ns: int) -> Inference:
        """Run the policy as the node would, and keep its chunk until it can be scored."""
        snapshot = request.snapshot
        episode = self._playback.episode_at(snapshot.stamp_ns)
        if episode is None:
            return Inference()
        with suppress(VlaRosError):  # the inference meets a bad image again, and reports it
            decode_now(snapshot)
        self._seed_for(snapshot.stamp_ns)
        inference = self._loop.infer(request, lambda: done_ns)
        observation, model_input = inference.observation, inference.model_input
        if inference.chunk is None or observation is None or model_input is None:
            return inference
        number, predicted = len(self._stamps_ns), inference.chunk.columns(self._joints)
        if number % _WITHHOLD_EVERY == 0:
            self._measure_influence(model_input, observation, predicted)
        self._stamps_ns.append(snapshot.stamp_ns)
        self._episodes.append(episode)
        self._model_ms.append(inference.predict_ms)
        self._measured.append(self._playback.targets.measured(snapshot.stamp_ns))
        self._predicted.append(predicted)
        self._waiting.append((number, episode, model_input, predicted))
        return inference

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
        """Return the worst decisions, worst first, with the images that the model saw."""
        moments = []
        for error, number, observation in self._worst:
            seen = self._policy.images_seen(observation)
            images = {camera: [_png(slot) for slot in slots] for camera, slots in seen.items()}
            moments.append(Moment(number, error, observation.instruction, images))
        return moments

    def _measure_influence(
        self, model_input: Observation, observation: Observation, predicted: Array
    ) -> None:
        """Note how far the targets, (steps, joints), move when each input is withheld in turn."""
        for name, lacking in _withheld(model_input, self._policy.contract):
            self._seed_for(observation.stamp_ns)
            try:
                other = self._space.to_chunk(self._policy.predict(lacking), observation)
            except VlaRosError:  # without that input the policy has no answer to compare
                continue
            change = np.abs(other.columns(self._joints) - predicted)
            self._influence[name].append(change.mean(axis=0))

    def _seed_for(self, stamp_ns: int) -> None:
        _seed_everything((self._seed + stamp_ns) % 2**32)

    def _keep_if_worst(self, error: float, number: int, observation: Observation) -> None:
        """Neighbouring decisions fail alike, so only the worst of them is kept."""
        apart: list[_Scored] = []
        near = [(error, number, observation)]
        for kept in self._worst:
            is_near = observation.stamp_ns - kept[2].stamp_ns < _MOMENT_SPACING_NS
            (near if is_near else apart).append(kept)
        apart.append(max(near, key=lambda kept: kept[:2]))
        self._worst = sorted(apart, key=lambda kept: kept[:2], reverse=True)[
            :_WORST_MOMENTS_PER_BAG
        ]


def _withheld(observation: Observation, contract: Contract) -> Iterator[tuple[str, Observation]]:
    """Yield each input's name, and the observation with a neutral value in that input's place."""
    for sensor in contract.all_sensors:
        # Neutral is zero for a tared force, and the mean in training for any other sensor.
        summary = np.zeros_like(observation.all_sensors[sensor.name])
        if not sensor.tared and sensor.key in contract.statistics:
            summary[:] = np.reshape(contract.statistics[sensor.key].mean, sensor.shape)
        name = sensor.name if sensor.tared else f"sensor {sensor.name}"
        yield name, observation.with_sensors({sensor.name: summary})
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
