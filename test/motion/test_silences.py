"""The heartbeats stop, or the supervisor is held up, while the arm moves on the bench."""

import numpy as np
import pytest

from vla_ros.messages.status import Heartbeat

from support.bench import Bench
from support.reference import seconds_to_rest

HORIZON_S = 0.5
# Speed, acceleration and jerk: the cell's, a URDF's scaled down, and too fast to brake in time.
LIMITS = [(1.5, 8.0, 100.0), (0.8, 3.2, 40.0), (3.0, 4.0, 30.0)]


def cruising(speed, limits=LIMITS[0], **settings):
    keys = ("arm.max_velocity", "arm.max_acceleration", "arm.max_jerk")
    bench = Bench(**dict(zip(keys, limits, strict=True)), **{"arm.max_position": 9, **settings})
    bench.chunk([[0.1 * speed * step, 0] for step in range(1, 30)])
    bench.run(0.5)
    return bench


@pytest.mark.parametrize("limits", LIMITS)
@pytest.mark.parametrize("speed", [0.4, 3.0])
def test_the_arm_rests_within_the_horizon_of_the_last_heartbeat(limits, speed):
    for beats in range(3):  # each falls elsewhere between two plans
        bench = cruising(speed, limits)
        bench.run(0.05 * beats)
        bench.heartbeat, last_beat = None, len(bench.path) - 1
        bench.run(0.7)
        assert seconds_to_rest(bench.path[last_beat:]) <= HORIZON_S
        assert bench.state.startswith("holding: no heartbeat")
        for order, limit in enumerate(limits, start=1):
            assert bench.derivative(order)[0] <= 1.001 * limit


def test_a_late_heartbeat_brakes_only_a_fast_arm_and_is_no_hold():
    for speed, braked in (0.4, False), (3.0, True):
        bench = cruising(speed)
        before, bench.heartbeat = bench.speed, None
        bench.run(0.19)
        bench.heartbeat = Heartbeat()
        bench.run(0.2)
        assert (bench.state, bench.speed < 0.9 * before) == ("running", braked)
        bench.chunk([bench.path[-1] + [0.05 * step, 0] for step in range(1, 10)])
        bench.run(0.5)
        assert bench.speed > 0.3


def test_a_timeout_longer_than_the_horizon_is_honoured():
    bench = cruising(3.0, **{"motion.heartbeat_timeout_s": 1.0})
    bench.heartbeat = None
    bench.run(0.9)
    assert (bench.state, bench.speed > 1.3) == ("running", True)


def test_a_chunk_from_before_a_freeze_is_not_finished_after_it():
    bench = cruising(0.4)
    bench.held_up = True
    bench.run(1.048)
    bench.held_up, where = False, bench.path[-1]
    bench.run(0.6)  # every input is fresh again before the first update
    np.testing.assert_allclose(bench.path[-1], where, atol=1e-6)
