"""Tries the checkpoint on what the robot showed: whether it loads, its speed, where it aims."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import inf
from statistics import median

import numpy as np

from vla_ros.actions.action_space import ActionSpace, needs_urdf, with_flips
from vla_ros.config import Config
from vla_ros.contract import Camera
from vla_ros.diagnostics import timing
from vla_ros.diagnostics.findings import Finding, duration, sentence
from vla_ros.doctor.examination import Examination
from vla_ros.doctor.pictures import Pixels
from vla_ros.errors import MessageError, VlaRosError
from vla_ros.kinematics.descriptions import urdf_of
from vla_ros.messages.trajectory import Trajectory
from vla_ros.policies import Policy
from vla_ros.policies.loading import load_for_robot
from vla_ros.policies.policy import blank_observation
from vla_ros.timeline import Observation, Timeline

# The model is timed this often, or fewer times if it has taken this long in all.
_RUNS = 5
_ENOUGH_S = 3.0
# For a config without an instruction: a model's speed hardly depends on the words.
_SOME_TASK = "pick up the object"
# An image whose darkest and brightest values are closer than this, of 255, shows only noise.
_BLANK = 8


@dataclass
class Trial:
    """`images` are each camera's slots, as the model was given them if there is one."""

    findings: list[Finding] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    images: dict[str, Pixels] = field(default_factory=dict)


def load(config: Config) -> Policy | Finding:
    """Return the policy, warm and fit for this robot, or else why it is not."""
    try:
        policy = load_for_robot(config)
        Timeline(policy.contract, config)
    except Exception as error:  # whatever a back end raises, the robot can still be examined
        text = "The policy cannot be used, so nothing was checked against its checkpoint."
        return Finding("checkpoint", text, _why(error))
    return policy


def try_on(exam: Examination, policy: Policy | None, urdfs: Sequence[str]) -> Trial:
    """Decode each camera's last image, and time the policy on the last observation."""
    trial, observation = Trial(), None
    with suppress(MessageError):  # the frames are tried one by one below
        observation = exam.snapshot.observation() if exam.snapshot else None
    cameras = policy.contract.cameras if policy else [Camera(name=name) for name in exam.frames]
    for camera in (camera for camera in cameras if camera.name in exam.frames):
        topic = exam.config.cameras[camera.name].topic
        try:
            pixels = exam.frames[camera.name].pixels(camera)
        except MessageError as error:
            text = f"The last image on {topic} cannot be decoded."
            trial.findings.append(Finding("message", text, sentence(error)))
            continue
        trial.images[camera.name] = pixels[None]
        if np.ptp(pixels) < _BLANK:
            text, cure = f"The image on {topic} is blank.", "Check its lens cap and exposure."
            trial.findings.append(Finding("message", text, cure, note=True))
    if policy is not None:
        try:
            trial.findings += _run(trial, exam, policy, observation, urdfs)
        except Exception as error:
            text = "The policy gives no chunk for this robot."
            trial.findings.append(Finding("model", text, _why(error)))
    return trial


def _run(
    trial: Trial, exam: Examination, policy: Policy, real: Observation | None, urdfs: Sequence[str]
) -> Iterator[Finding]:
    config, contract = exam.config, policy.contract
    blank = blank_observation(contract)
    seen = policy.images_seen(with_flips(real or replace(blank, images=trial.images), contract))
    trial.images = dict(seen)
    instruction = config.instruction or _SOME_TASK
    urdf = urdf_of(config.arms[-1] if config.arm.urdf else config.arm, urdfs)
    if real and needs_urdf(contract) and not urdf:
        cure = "Set arm.urdf, or publish it on /robot_description."
        yield Finding("model", "The policy needs a URDF, and there is none.", cure)
        real = None

    given = blank
    if real is not None:
        space = ActionSpace(contract, config, urdf)
        given = space.observe(real)
    given, times_s = replace(given, instruction=instruction), list[float]()
    while len(times_s) < _RUNS and sum(times_s) < _ENOUGH_S:
        # New pixels each time, or a model that remembers frames would seem quicker than it is.
        images = {name: frames ^ np.uint8(len(times_s)) for name, frames in given.images.items()}
        started_s = time.perf_counter()
        actions = policy.predict(replace(given, images=images))
        times_s.append(time.perf_counter() - started_s)

    model_s = median(times_s)
    latency_s = model_s + _frame_age_s(exam)
    figures = {"model": model_s, "latency": latency_s, "horizon": timing.horizon_s(contract)}
    trial.figures = {f"{key}_ms": 1e3 * value for key, value in figures.items()}
    if slow := timing.model_pace(latency_s, model_s, contract, config):
        yield slow
    window_s = min(map(contract.window_ns, contract.all_sensors), default=inf) / 1e9
    if model_s > window_s:
        text = (
            f"The model takes {duration(model_s)}, and its force window is {duration(window_s)}, "
            "so it misses some contact."
        )
        yield Finding("model", text, "The force stop still checks every sample.", note=True)
    if real is not None:
        yield from _first_target(exam, real, space.to_chunk(actions, real))


def _frame_age_s(exam: Examination) -> float:
    """How old the lead camera's frames are when they come, where its clock allows it to be told."""
    assert exam.contract is not None
    stream = exam.config.cameras[exam.contract.cameras[0].name]
    for source in exam.sources.values():
        delays_s = source.timing.delays.seconds()
        if source.input.stream is stream and stream.stamp == "header" and delays_s:
            return stream.latency_s + delays_s["median"] * (0 < delays_s["median"] < stream.stale_s)
    return stream.latency_s


def _first_target(exam: Examination, seen: Observation, chunk: Trajectory) -> Iterator[Finding]:
    assert exam.contract is not None
    pose = exam.poses[-1] if exam.poses else {}
    pose = pose | dict(zip(exam.contract.state_joints, seen.state[-1], strict=True))
    targets = dict(zip(chunk.joints, chunk.positions[0], strict=True))
    for arm in exam.config.arms:
        for name, limit in zip(arm.joints, arm.limit("max_first_step"), strict=True):
            if name in pose and name in targets and abs(targets[name] - pose[name]) > limit:
                yield Finding(
                    "model",
                    f"The policy's first target for {name} is {targets[name]:.3g}, and the joint "
                    f"is at {pose[name]:.3g}. That is over max_first_step, so it would be a fault.",
                    "Check the start pose, the joints' order and the units.",
                )
                break


def _why(error: Exception) -> str:
    return sentence(error if isinstance(error, VlaRosError) else repr(error))
