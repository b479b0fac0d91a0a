"""The force stop on logs of real sensors, with their noise, bias and uneven timing."""

import numpy as np
import pytest

from vla_ros.messages.status import Heartbeat
from vla_ros.motion.supervisor import RefusedError, Supervisor

from support.bench import Bench
from support.streams import MS, T0, make_config

LOGS = [
    "jr3_contour_b_1.dat",
    "jr3_peg_a_1.dat",
    "jr3_peg_a_6.dat",
    "screwdriving_sensor_data.csv",
]
START_NS = 300 * MS
LIMITS = {"max_force_n": 15.0, "max_torque_nm": 1.0}
BIAS = np.array([140.0, -95.0, 310.0, 9.0, -14.0, 6.0])


def read(path):
    if path.suffix == ".csv":
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        return ((table[:, 0] - table[0, 0]) * 1e6).astype(int), table[:, 7:13]
    table = np.loadtxt(path, skiprows=1)
    return (table[:, 0] * 1e9).astype(int), table[:, 8:14]


def first_fault(times_ns, wrenches, **limits):
    """Start 0.3 s in, and return the index of the sample that stops the arm, and why."""
    supervisor = Supervisor(make_config(force={"topic": "/force", **limits}))
    for index, (time_ns, wrench) in enumerate(zip(times_ns.tolist(), wrenches, strict=True)):
        now_ns = T0 + time_ns
        supervisor.sensors.add_joints("/joints", now_ns, "ab", (0, 0), now_ns)
        supervisor.sensors.add_wrench(now_ns, tuple(wrench), now_ns)
        supervisor.on_heartbeat(Heartbeat(), now_ns)
        if time_ns >= START_NS and not supervisor.active:
            supervisor.start(now_ns)
        if supervisor.overloaded or index % 8 == 0:
            supervisor.update(now_ns)
        if supervisor.state in ("fault", "holding"):
            return index, str(supervisor.status())
    return None, str(supervisor.status())


@pytest.mark.parametrize("name", LOGS)
def test_bias_and_noise_do_not_stop_the_arm_and_one_sample_of_a_knock_does(recordings, name):
    times_ns, wrenches = read(recordings / "force" / name)
    wrenches += BIAS
    assert first_fault(times_ns, wrenches, **LIMITS) == (None, "running")
    knock = len(wrenches) // 2
    wrenches[knock, 2] -= 2 * LIMITS["max_force_n"]
    assert first_fault(times_ns, wrenches, **LIMITS)[0] == knock


@pytest.mark.parametrize(
    ("name", "key", "axes", "limit"),
    [(LOGS[0], "max_force_n", slice(3), 10.0), (LOGS[1], "max_torque_nm", slice(3, 6), 0.2)],
)
def test_a_real_contact_stops_the_arm_at_its_first_excess(recordings, name, key, axes, limit):
    times_ns, wrenches = read(recordings / "force" / name)
    tare = wrenches[(times_ns > START_NS - 200 * MS) & (times_ns <= START_NS)].mean(axis=0)
    over = (np.linalg.norm((wrenches - tare)[:, axes], axis=1) > limit) & (times_ns > START_NS)
    index, state = first_fault(times_ns, wrenches + BIAS, **{**LIMITS, key: limit})
    assert index == np.flatnonzero(over)[0]
    assert f"over force.{key}" in state


def test_a_limit_that_noise_alone_would_trip_is_named_before_the_start():
    bench, random = Bench(start=False), np.random.default_rng(0)
    bench.wrench = lambda _: (*random.normal(0, 15, 3), 0, 0, 0)
    bench.run(0.3)
    with pytest.raises(RefusedError, match=r"varies at rest .* force\.max_force_n"):
        bench.supervisor.start(bench.now)
