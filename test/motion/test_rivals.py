"""Two policy_nodes, or two planner_nodes, are a fault. One that replaces another is not."""

import pytest

from vla_ros.messages.status import Heartbeat
from vla_ros.motion.supervisor import RefusedError

from support.bench import Bench

FIRST, SECOND = Heartbeat(sender="first"), Heartbeat(sender="second")


@pytest.mark.parametrize("node", ["policy_node", "planner_node"])
def test_two_senders_stop_the_arm_and_refuse_a_start_until_one_has_ended(node):
    bench = Bench()
    supervisor = bench.supervisor
    hear = supervisor.on_heartbeat if node == "policy_node" else supervisor.on_planner_heartbeat

    def both_run():
        for heartbeat in (FIRST, SECOND) * 10:
            hear(heartbeat, bench.now)
            bench.run(0.05)

    bench.start_moving()
    both_run()
    assert bench.state.startswith(f"fault: two {node}s")
    assert bench.speed == 0
    bench.assert_within_limits()
    supervisor.reset(bench.now)
    both_run()
    with pytest.raises(RefusedError, match=f"two {node}s"):
        supervisor.start(bench.now)
    bench.run(1.2)
    supervisor.start(bench.now)
    bench.keep_going(0.5)
    assert (bench.state, bench.speed > 0) == ("running", True)


def test_a_restarted_policy_node_resumes_the_arm_and_the_old_ones_return_stops_it():
    bench = Bench()
    bench.heartbeat = FIRST
    bench.start_moving()
    bench.heartbeat = None
    bench.run(1)
    assert bench.state.startswith("holding")
    bench.heartbeat = SECOND
    bench.run(0.2)
    bench.keep_going(0.5)
    assert (bench.state, bench.speed > 0) == ("running", True)
    bench.supervisor.on_heartbeat(FIRST, bench.now)
    assert bench.state.startswith("fault: two policy_nodes")
