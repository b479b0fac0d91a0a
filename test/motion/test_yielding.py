"""An arm that yields is held to its command plus the admittance controller's offset."""

from types import SimpleNamespace

import numpy as np
import pytest

from vla_ros.errors import ConfigError
from vla_ros.messages.status import Heartbeat
from vla_ros.motion.controller.admittance import offset_in
from vla_ros.motion.supervisor import UPDATE_PERIOD_NS, RefusedError

from support.bench import Bench
from support.streams import make_config

# Both joints turn about z. With the tool's 0.2 m of outline, 0.01 rad of the first is 6 mm.
URDF = """<robot name="planar"><link name="base"/><link name="upper"/><link name="lower"/>
<link name="tool"/>
<joint name="a" type="revolute"><parent link="base"/><child link="upper"/><axis xyz="0 0 1"/>
  <limit lower="-3" upper="3" effort="1" velocity="9"/></joint>
<joint name="b" type="revolute"><parent link="upper"/><child link="lower"/><axis xyz="0 0 1"/>
  <origin xyz="0.2 0 0"/><limit lower="-3" upper="3" effort="1" velocity="9"/></joint>
<joint name="flange" type="fixed"><parent link="lower"/><child link="tool"/>
  <origin xyz="0.2 0 0"/></joint></robot>"""
YIELDS = {"arm.admittance_topic": "/admittance/status", "arm.tool_link": "tool"}


class YieldingBench(Bench):
    """The first joint gives way to a wall at `wall_at`, and the controller says by how much.

    `pushed` is a further offset, as from a hand.
    """

    wall_at, pushed = np.inf, 0.0

    def __init__(self, urdf=URDF, **settings):
        super().__init__(start=False, **YIELDS, **settings)
        self.supervisor.arms[0].yielding.on_urdf(urdf)

    def start(self):
        self.supervisor.start(self.now)
        self.run(0.6 * (not self.feedback))
        return self

    def _sense(self):
        offset = np.array([min(self.wall_at - self.path[-1][0], 0) + self.pushed, 0])
        self.sag = -offset
        if self._steady % UPDATE_PERIOD_NS == 0:
            self.report(offset=tuple(offset))
        super()._sense()


def press(bench, seconds, by_rad):
    """Act as a policy of offsets that keeps its target so far ahead of the measured arm."""
    bench.heartbeat = Heartbeat(offsets=True)
    for _ in range(round(seconds / 0.14)):
        bench.chunk([bench.supervisor.sensors.position + np.array([by_rad, 0])] * 2, step_ms=140)
        bench.run(0.14)


@pytest.mark.parametrize("feedback", [True, False])
def test_a_light_press_may_last(feedback):
    bench = YieldingBench(feedback=feedback).start()
    bench.wall_at = 0.002
    press(bench, 3.5, 0.03)
    assert bench.state == "running"
    assert bench.path[-1][0] == pytest.approx(0.032, abs=0.002)


def test_an_arm_that_is_blocked_and_does_not_yield_still_stalls():
    bench = YieldingBench().start()
    bench.blocked_at = 0.002
    press(bench, 3.5, 0.03)
    assert bench.state.startswith("fault: a has hardly moved for")


def test_yielding_is_no_tracking_error_and_hides_none():
    bench = YieldingBench(**{"arm.max_tracking_error": 0.05, "arm.max_yield_m": 0.1}).start()
    bench.pushed = 0.1
    bench.run(0.02)
    press(bench, 0.14, -0.1)
    assert bench.state == "running"
    bench.misread = lambda position: position - 0.06
    bench.run(0.1)
    assert "a is 0.06 from its command" in bench.state


def test_yielding_too_far_is_a_fault_from_which_the_arm_can_only_back_off():
    bench = YieldingBench().start()
    bench.wall_at = 0.15
    bench.chunk([[0.01 * step, 0] for step in range(1, 40)])
    bench.run(2.4)
    assert bench.state.startswith("fault: the arm has yielded by 0.03")
    assert bench.path[-1][0] < 0.15 + 0.05 + 0.02
    bench.run(1.0)
    bench.supervisor.reset(bench.now)
    bench.wall_at, bench.pushed = np.inf, -0.06
    bench.run(0.3)
    with pytest.raises(RefusedError, match=r"over arm\.max_yield_m .* vla/back_off"):
        bench.supervisor.start(bench.now)
    bench.supervisor.back_off(bench.now)
    bench.run(0.5)
    assert "backing off" in bench.state
    assert not bench.state.startswith("fault")
    bench.pushed = -0.08
    bench.run(0.1)
    assert "has yielded by" in bench.state
    bench.assert_within_limits()


def test_without_controller_state_a_pushed_arm_starts_from_its_command():
    bench = YieldingBench(feedback=False)
    bench.pushed = 0.04
    bench.run(0.3)
    bench.start()
    assert np.abs(bench.path).max() < 1e-9


def test_the_bound_needs_a_urdf():
    bench = YieldingBench(urdf='<robot name="hand"><link name="palm"/></robot>')
    with pytest.raises(RefusedError, match=r"arm\.max_yield_m needs a URDF.*does not fit"):
        bench.start()


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ({"arm.controller": "forward"}, "needs a trajectory controller"),
        ({"arm.tool_link": ""}, "needs tool_link"),
        ({"arm.max_yield_m": 30}, "max_yield_m"),
    ],
)
def test_a_config_that_cannot_bound_the_yield_is_refused(wrong, words):
    with pytest.raises(ConfigError, match=words):
        make_config(**YIELDS | wrong)


@pytest.mark.parametrize(
    ("names", "positions", "offset"),
    [("ba", [2, 1], (1, 2)), ("a", [1], None), ("ab", [1, np.nan], None), ("ab", [], None)],
)
def test_a_status_counts_only_with_a_number_for_each_joint(names, positions, offset):
    status = SimpleNamespace(joint_state=SimpleNamespace(name=names, position=positions))
    assert offset_in(status, ("a", "b")) == offset
