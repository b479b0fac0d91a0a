"""What a model is told of the chunk underway, and temporal ensembling."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vla_ros.config import load_config
from vla_ros.contract import Action, Camera, Contract, Gripper
from vla_ros.errors import ConfigError
from vla_ros.evaluation.simulated.lockstep import LockStep
from vla_ros.inference.chunker import Chunker
from vla_ros.policies import Policy
from vla_ros.policies.policy import blank_observation
from vla_ros.sim.scene import evaluation_scene

MS = 1_000_000
STEP = 100 * MS
STEPS = 8
CONFIG = load_config()
HOME = np.array([*CONFIG.arm.home, 0.0])


def contract_for(space="joint_absolute", mode="asynchronous", ensemble=None, **action):
    action = {"chunk_length": STEPS, "gripper": Gripper(open=1, closed=0), **action}
    contract = Contract(
        cameras=[Camera(name="scene", width=4, height=3)],
        frame_period_ns=STEP,
        action=Action(space=space, **action),
        mode=mode,
        temporal_ensemble=ensemble,
    )
    return CONFIG.bind(contract)


class Driver:
    """The arm has been running since time 0."""

    def __init__(self, contract, **settings):
        self.contract, self.blank = contract, blank_observation(contract)
        self.chunker = Chunker(contract, load_config(overrides=settings))

    def infer(self, stamp_ns, actions, takes_ns=0, waited_ns=0, since_ns=0, state=HOME, speed=1):
        seen = replace(self.blank, stamp_ns=stamp_ns, state=state[None])
        now_ns = stamp_ns + waited_ns
        self.underway = self.chunker.prepare(seen, since_ns, now_ns, speed).underway
        return self.chunker.finish(actions, seen, since_ns, now_ns + takes_ns)


def rows(seed, scale=1.0):
    return scale * np.random.default_rng(seed).uniform(0, 1, (STEPS, 7))


@pytest.mark.parametrize(
    "action",
    [
        {"space": "joint_absolute", "scale": 2.0},
        {"space": "joint_delta", "delta_from": "observation", "scale": 0.5},
        {"space": "joint_delta", "delta_from": "previous_target"},
    ],
)
@given(begun=st.integers(1, STEPS - 1), seed=st.integers(0, 99))
def test_a_model_that_repeats_the_rest_leaves_the_targets_as_they_were(action, begun, seed):
    driver = Driver(contract_for(**action))
    first = driver.infer(0, rows(seed, 0.01))
    moved = HOME + 0.003
    probe = Driver(driver.contract)
    probe.infer(0, rows(seed, 0.01))
    probe.infer(begun * STEP, rows(0), state=moved)
    rest = probe.underway.actions
    assert len(rest) == STEPS - begun
    second = driver.infer(begun * STEP, np.vstack([rest, np.zeros((begun, 7))]), state=moved)
    np.testing.assert_allclose(second.positions[: len(rest)], first.positions[begun:], atol=1e-12)


def test_a_chunk_from_rest_counts_from_its_arrival_and_later_ones_from_their_observation():
    driver = Driver(contract_for())
    driver.infer(0, rows(1), takes_ns=3 * STEP)
    assert driver.underway is None
    driver.infer(4 * STEP, rows(2), takes_ns=3 * STEP)
    np.testing.assert_allclose(driver.underway.actions, rows(1)[1:])
    driver.infer(7 * STEP, rows(3))
    np.testing.assert_allclose(driver.underway.actions, rows(2)[3:])


def test_the_delay_is_the_wait_the_slowest_recent_inference_and_the_arms_latency():
    driver = Driver(contract_for(), **{"arm.latency_s": 0.06})
    delays = []
    for number, takes_ms in enumerate([10, 250] + [10] * 11):
        driver.infer(number * 3 * STEP, rows(0), takes_ms * MS, waited_ns=40 * MS)
        delays.append(driver.underway and driver.underway.delay_steps)
    assert delays == [None, 2] + [4] * 10 + [2]


@pytest.mark.parametrize("ensemble", [None, 0.01])
@pytest.mark.parametrize(
    ("stamp_ns", "since_ns", "mode"),
    [
        (3 * STEP, None, "asynchronous"),  # stopped
        (3 * STEP, 2 * STEP, "asynchronous"),  # held or given a new instruction, and resumed
        (20 * STEP, 0, "asynchronous"),  # the chunk ran out
        (STEP // 2, 0, "asynchronous"),  # a looped bag
        (3 * STEP, 0, "synchronous"),
    ],
)
def test_nothing_is_carried_over_from_a_chunk_that_is_not_being_followed(
    stamp_ns, since_ns, mode, ensemble
):
    driver = Driver(contract_for(mode=mode, ensemble=ensemble))
    driver.infer(STEP, rows(1))
    chunk = driver.infer(stamp_ns, rows(2), since_ns=since_ns)
    assert driver.underway is None
    np.testing.assert_allclose(chunk.positions[:, :6], rows(2)[:, :6])


@pytest.mark.parametrize("ensemble", [None, 0.01])
def test_a_new_instruction_starts_afresh_before_motion_has_reported_it(ensemble):
    driver = Driver(contract_for(ensemble=ensemble))
    driver.infer(STEP, rows(1))
    driver.blank = replace(driver.blank, instruction="put it back")
    chunk = driver.infer(3 * STEP, rows(2))
    assert driver.underway is None
    np.testing.assert_allclose(chunk.positions[:, :6], rows(2)[:, :6])


@given(
    coefficient=st.sampled_from([0.0, 0.01, -0.3, 10.0, -10.0]),
    gaps=st.lists(st.integers(1, STEPS - 1), min_size=1, max_size=12),
)
def test_an_ensemble_is_acts_weighted_mean_of_every_chunk_that_covers_a_step(coefficient, gaps):
    driver = Driver(contract_for(ensemble=5.0), **{"motion.temporal_ensemble": coefficient})
    votes = {}
    for start in np.cumsum([0, *gaps]).tolist():
        chunk = driver.infer(start * STEP, rows(start))
        for step, row in enumerate(rows(start)):
            oldest_first = votes.setdefault(start + step, [])
            oldest_first.append(row[:6])
            weights = np.exp(-coefficient * np.arange(len(oldest_first)))
            expected = np.average(oldest_first, axis=0, weights=weights)
            np.testing.assert_allclose(chunk.positions[step, :6], expected)


def test_an_ensemble_reads_older_chunks_between_their_steps_and_keeps_a_gripper_binary():
    driver = Driver(contract_for(ensemble=0.0, binary_gripper=True))
    ramp = np.outer(np.arange(1.0, STEPS + 1), np.ones(7))
    driver.infer(0, ramp)
    closing = np.column_stack([ramp[:, :6] + 1.5, np.zeros(STEPS)])
    chunk = driver.infer(150 * MS, closing)
    np.testing.assert_allclose(chunk.positions[:, :6], closing[:, :6])
    assert (chunk.positions[:, 6] == CONFIG.gripper.closed).all()


def test_an_ensemble_in_synchronous_mode_is_refused():
    config = load_config(overrides={"motion.temporal_ensemble": 0.01})
    with pytest.raises(ConfigError, match=r"motion\.mode"):
        config.bind(contract_for(mode="synchronous"))


class Continuer(Policy):
    """Turns the base steadily, going on from the rest of its last chunk as a flow policy would."""

    contract = contract_for()

    def __init__(self):
        self.told = []

    def predict(self, observation):
        turn = np.outer(np.arange(1, STEPS + 1), [0.02, 0, 0, 0, 0, 0, 0])
        if observation.underway is None:
            return observation.state[-1] + turn
        rest = observation.underway.actions
        self.told.append((observation.stamp_ns, observation.underway))
        return np.vstack([rest, rest[-1] + turn])[:STEPS]


def test_in_the_loop_the_rest_of_the_chunk_is_where_the_arm_then_goes():
    policy = Continuer()
    config = load_config(overrides={"instruction": "turn"})
    loop = LockStep(policy, config, evaluation_scene(0, 0), delay_ns=250 * MS)
    start_ns, times_ns, commanded = loop.robot.now_ns + 500 * MS, [], []
    while loop.robot.now_ns < start_ns:
        loop.tick()
    loop.supervisor.start(loop.robot.now_ns)
    while loop.robot.now_ns < start_ns + 3000 * MS:
        loop.tick()
        times_ns.append(loop.robot.now_ns)
        commanded.append(loop.supervisor.arms[0].commanded[0])

    settled = policy.told[2:-3]
    assert len(settled) >= 4
    origins = []
    for stamp_ns, underway in settled:
        assert underway.delay_steps in (3, 4)
        due_ns = stamp_ns + STEP * np.arange(1, len(underway.actions) + 1)
        went = np.interp(due_ns, times_ns, commanded)
        # A step is 0.02. The planner leads a steady ramp by a quarter to a half of that.
        np.testing.assert_allclose(went, underway.actions[:, 0], atol=0.012)
        origins += list(underway.actions[:, 0] - 0.02 * due_ns / STEP)
    assert np.ptp(origins) < 1e-9  # every chunk lies on one line


@given(st.floats(0.05, 2), st.floats(0.05, 2))
def test_a_speed_changes_when_steps_are_due_and_not_where_they_lead(first, second):
    driver, ramp = Driver(contract_for()), np.outer(np.arange(1, STEPS + 1), np.full(7, 0.1))
    chunk = driver.infer(0, ramp, speed=first)
    np.testing.assert_allclose(chunk.times_ns, np.arange(1, STEPS + 1) * STEP / first, rtol=1e-6)
    np.testing.assert_array_equal(chunk.positions[:, :6], ramp[:, :6])
    then_ns = int(chunk.times_ns[0])
    due_ns = then_ns + driver.infer(then_ns, ramp, speed=second).times_ns
    rest = [] if driver.underway is None else driver.underway.actions[:, 0]
    assert abs(len(rest) - (due_ns <= chunk.times_ns[-1]).sum()) <= 1
    np.testing.assert_allclose(rest, 0.1 * due_ns[: len(rest)] / then_ns, rtol=1e-5)


@pytest.mark.parametrize("speed", [0.3, 0.75, 1, 1.5])
def test_deltas_from_the_previous_target_advance_at_the_speed(speed):
    driver, position = Driver(contract_for("joint_delta", delta_from="previous_target")), HOME
    for decision in range(11):
        chunk = driver.infer(
            decision * STEP, np.full((STEPS, 7), 0.005), state=position, speed=speed
        )
    assert chunk.positions[0, 0] - 0.005 - HOME[0] == pytest.approx(10 * 0.005 * speed)
