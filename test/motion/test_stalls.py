"""A blocked arm faults under a policy of offsets, and a servo that sags does not."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies

from vla_ros.messages.status import Heartbeat

from support.bench import Bench

COUNT_RAD = 2 * np.pi / 4096


def offsets(bench, seconds, rows):
    """Give the first joint these offsets from where it is measured, until the arm is stopped."""
    start_ns, bench.heartbeat = bench.now, Heartbeat(offsets=True)
    while bench.now - start_ns < seconds * 1e9 and bench.supervisor.active:
        measured = bench.supervisor.sensors.position
        bench.chunk(measured + np.outer(rows, [1, 0]), step_ms=140)
        bench.run(0.14)
    return (bench.now - start_ns) / 1e9


def with_live_encoders(bench):
    noise = np.random.default_rng(0)
    bench.misread = lambda position: position + noise.normal(0, 1e-4, 2)
    return bench


@pytest.mark.parametrize("controller", ["trajectory", "forward"])
@pytest.mark.parametrize(
    ("rows", "within_s"),
    [
        (0.03 * np.arange(1, 9), 1.7),
        (0.007 * np.arange(1, 9), 4.5),
        ([0.03], 3.3),
        ([0.01], 4.5),
        ([0.1] * 8, 3.0),
    ],
    ids=["0.2 rad/s", "0.05 rad/s", "one step", "one small step", "one offset"],
)
def test_a_blocked_arm_faults_under_offsets(controller, rows, within_s):
    bench = with_live_encoders(Bench(**{"arm.controller": controller}))
    bench.blocked_at = 0.002
    assert offsets(bench, 8, rows) < within_s
    assert bench.state.startswith("fault: a has hardly moved for")
    bench.run(1.0)
    bench.assert_within_limits()


def test_one_blocked_joint_faults_while_the_other_moves():
    bench = Bench(position=(0.0, -0.9))
    bench.blocked_at = 0.0
    for _ in range(20):
        bench.chunk(bench.supervisor.sensors.position + np.outer(np.arange(1, 9), [0.05, 0.03]))
        bench.run(0.14)
    assert bench.state.startswith("fault: a has hardly moved for")


def test_a_steady_press_that_the_force_sensor_feels_may_last_a_while():
    bench = Bench()
    bench.blocked_at, bench.wrench = 0.0, (3.0, 0, -5.0, 0, 0, 0)
    assert 5 < offsets(bench, 8, [0.03]) < 6.5


@settings(max_examples=12)
@given(
    sag=strategies.floats(-0.045, 0.045),
    dead_band=strategies.floats(0, 0.004),
    speed=strategies.sampled_from([0.0, 0.02, 0.1, 0.4]),
)
def test_a_coarse_servo_that_sags_may_creep_or_wait_for_as_long_as_it_likes(sag, dead_band, speed):
    bench, held = Bench(start=False), np.zeros(2)

    def servo(position):
        held[:] = np.clip(held, position - dead_band, position + dead_band)
        return np.round(held / COUNT_RAD) * COUNT_RAD

    bench.sag, bench.misread, bench.lag_cycles = sag, servo, 30
    bench.heartbeat = Heartbeat(offsets=True)
    bench.run(0.3)
    bench.supervisor.start(bench.now)
    for chunk in range(30):
        ahead_s = np.minimum(0.14 * (chunk + np.arange(1, 9)), 1.0)
        bench.chunk(np.outer(ahead_s, [speed, 0]), step_ms=140)
        bench.run(0.14)
        assert bench.state == "running"


@pytest.mark.parametrize("offsets", [False, True])
@pytest.mark.parametrize("sag", [0.005, 0.03])
def test_a_policys_jitter_is_no_push(sag, offsets):
    bench, noise = Bench(start=False), np.random.default_rng(0)
    bench.sag, bench.heartbeat = sag, Heartbeat(offsets=offsets)
    bench.run(0.3)
    bench.supervisor.start(bench.now)
    for _ in range(90):
        bench.chunk(noise.normal(0, 0.001, (8, 2)), step_ms=33)
        bench.run(0.14)
    assert bench.state == "running"


def test_absolute_chunks_that_each_lean_ahead_from_one_place_are_no_push():
    bench = Bench(start=False)
    bench.sag = 0.004
    bench.run(0.3)
    bench.supervisor.start(bench.now)
    for _ in range(60):
        bench.chunk(np.outer(np.arange(8), [0.002, 0]), step_ms=66)
        bench.run(0.14)
    assert bench.state == "running"
