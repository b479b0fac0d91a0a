"""Real-time chunking with real LeRobot policies is LeRobot's own."""

import threading
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("lerobot", reason="lerobot needs an environment of its own (docs/policies.md)")

import torch
from lerobot.policies.rtc import reanchor_relative_rtc_prefix
from lerobot.processor import (
    AbsoluteActionsProcessorStep,
    NormalizerProcessorStep,
    RelativeActionsProcessorStep,
)

from vla_ros import load_policy
from vla_ros.config import load_config
from vla_ros.errors import ConfigError
from vla_ros.inference.chunker import Chunker
from vla_ros.policies.remote.server import Server
from vla_ros.timeline.observation import Underway

from support import lerobot_files as so101
from support.lerobot_files import DEGREES, statistics
from support.lerobot_models import save_policy
from support.lerobot_scenes import TASK, TO_RADIANS, assert_same, guided, load, predict, scene

pytest_plugins = ["support.lerobot_scenes"]


@pytest.mark.parametrize(("done", "delay", "horizon"), [(4, 3, 13), (12, 2, 8), (2, 12, 18)])
def test_real_time_chunking_is_lerobots(smolvla, done, delay, horizon):
    policy = load(smolvla)
    (first, old), (second, new) = scene(policy, 0), scene(policy, 1)

    def left(reference):
        torch.manual_seed(1)
        return reference.policy.predict_action_chunk(reference.batch(old[0], TASK))[0, done:]

    rest = predict(policy, first)[done:]
    ours = predict(policy, replace(second, underway=Underway(rest, delay)), seed=2)
    assert_same(ours, guided(smolvla, new[0], left, delay, horizon))
    free = predict(policy, second, seed=2)
    seams = [np.abs((chunk - rest[0])[0] / TO_RADIANS).mean() for chunk in (ours, free)]
    print(f"seam: {seams[0]:.2g} degrees, and {seams[1]:.2g} without")
    assert seams[0] < seams[1] / 5


def test_through_our_server_smolvla_continues_the_chunk_that_the_arm_follows(smolvla):
    local, config = load(smolvla), load_config("so101")
    contract = config.bind(local.contract)
    period_ns, server = contract.step_period_ns, Server(local, port=0)
    threading.Thread(target=server.serve_forever).start()

    def two_chunks(policy):
        chunker = Chunker(contract, config)
        for seed in (0, 1):  # each takes three steps, so the first has run for four
            seen = replace(scene(local, seed)[0], stamp_ns=7 * seed * period_ns)
            actions = predict(policy, chunker.prepare(seen, 0, seen.stamp_ns), seed)
            yield chunker.finish(actions, seen, 0, seen.stamp_ns + 3 * period_ns).positions

    try:
        old, new = two_chunks(load_policy("remote", server.address))
    finally:
        server.shutdown()
    np.testing.assert_array_equal([old, new], list(two_chunks(local)))
    _, free = two_chunks(load(smolvla, rtc="false"))
    seams = [np.abs(chunk[:3] - old[4:7]).mean() for chunk in (new, free)]
    assert seams[0] < seams[1] / 20


def test_a_relative_policy_continues_from_the_new_state(tmp_path, vlm):
    def make_relative(before, after):
        place = [type(step) for step in before.steps].index(NormalizerProcessorStep)
        names = list(so101.COLUMNS)
        step = RelativeActionsProcessorStep(True, exclude_joints=["gripper"], action_names=names)
        before.steps = [*before.steps[:place], step, *before.steps[place:]]
        after.steps = [after.steps[0], AbsoluteActionsProcessorStep(True, step), *after.steps[1:]]

    stats = statistics() | {"action": so101.figures([0, 0, 0, 0, 0, 30], 5)}
    save_policy(tmp_path, "smolvla", stats=stats, edit=make_relative, vlm_model_name=vlm)
    policy = load(tmp_path)
    (first, _), (second, new) = scene(policy, 0), scene(policy, 1)
    rest = predict(policy, first)[5:]

    def left(reference):
        steps = {type(step): step for step in reference.before.steps}
        return reanchor_relative_rtc_prefix(
            torch.tensor(rest / TO_RADIANS, dtype=torch.float32),
            torch.tensor(new[0]["observation.state"]),
            steps[RelativeActionsProcessorStep],
            steps[NormalizerProcessorStep],
            "cpu",
        )

    ours = predict(policy, replace(second, underway=Underway(rest, 3)), seed=2)
    assert_same(ours, guided(tmp_path, new[0], left, 3, 13))
    assert np.abs((ours[:3] - rest[:3]) / TO_RADIANS).max() < 2


def test_a_delay_past_the_leftovers_holds_the_last_target(smolvla):
    policy = load(smolvla)
    observation, _ = scene(policy)
    last = (DEGREES + 25) * TO_RADIANS
    chunk = predict(policy, replace(observation, underway=Underway(np.array([last] * 2), 6)))
    assert np.abs((chunk[:6] - last) / TO_RADIANS).max() < 4  # and 25 from the dataset's mean


def test_real_time_chunking_can_be_switched_off_and_act_has_none(smolvla, act):
    for policy in (load(smolvla, rtc="false"), load(act)):
        observation, _ = scene(policy)
        underway = replace(observation, underway=Underway(np.zeros((5, 6)), 2))
        np.testing.assert_array_equal(predict(policy, underway), predict(policy, observation))
    with pytest.raises(ConfigError, match="cannot continue a chunk"):
        load(act, rtc="true")
