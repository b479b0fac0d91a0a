"""What the nodes must do as real processes. Run under launch_testing and under plain pytest.

The nodes are started as `ros2 launch vla_ros grasp.launch.py` starts them, with the simulated
cell staging one episode after another. A subclass provides `probe`.
"""

import os
import signal
from pathlib import Path

from geometry_msgs.msg import WrenchStamped
from lifecycle_msgs.msg import State, Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from std_msgs.msg import Bool
from trajectory_msgs.msg import JointTrajectory

from vla_ros import names
from vla_ros.config import load_config
from vla_ros.sim.robot import FORCE

from support.freezing import freeze
from support.probe import Probe, children

# Users' nodes rely on these, so none is ever changed or removed.
PUBLIC_TOPICS = {
    "/vla/instruction": "std_msgs/msg/String",
    "/vla/halt": "std_msgs/msg/Bool",
    "/vla/state": "std_msgs/msg/String",
    "/vla/action_chunk": "trajectory_msgs/msg/JointTrajectory",
    "/vla/commanded_trajectory": "trajectory_msgs/msg/JointTrajectory",
    "/vla/force_offset": "geometry_msgs/msg/WrenchStamped",
    "/vla/preview": "sensor_msgs/msg/Image",
    "/vla/predicted_path": "geometry_msgs/msg/PoseArray",
    "/diagnostics": "diagnostic_msgs/msg/DiagnosticArray",
}
PUBLIC_SERVICES = {
    f"/vla/{name}": "std_srvs/srv/Trigger"
    for name in ("start", "stop", "reset", "home", "back_off", "tare")
}


def pid_of(node):
    (pid,) = [pid for pid, command in children().items() if f"vla_ros.nodes.{node}" in command]
    return pid


class Scenarios:
    probe: Probe

    def setUp(self):
        """Clear the fault that a failed test has left, or all that follow would time out."""
        if self.probe.state.startswith("fault"):
            self.restart()

    def catch_the_arm_moving(self):
        probe = self.probe
        probe.wait(0.3)
        probe.wait_for(lambda: probe.moving)

    def restart(self):
        assert self.probe.call(names.RESET).success
        self.probe.wait_for(lambda: self.probe.call(names.START).success)

    def change_lifecycle(self, transition):
        request = ChangeState.Request(transition=Transition(id=transition))
        assert self.probe.call("policy_node/change_state", request, ChangeState).success

    def test_the_named_block_is_picked_without_a_rejection(self):
        probe = self.probe
        for node in ("sim_node", "policy_node"):
            probe.wait_until_known_to(node)
        probe.wait(0.5)  # to read the reports of earlier episodes
        seen = len(probe.episodes)
        probe.wait_for(lambda: len(probe.episodes) >= seen + 2)  # the first may have been disturbed
        outcome = probe.episodes[-1]
        assert (outcome.result, outcome.rejected) == ("success", 0)
        assert outcome.instruction.split()[3] == outcome.detail.split()[2]
        assert tuple(probe.chunks[-1].joint_names) == load_config().joints
        assert probe.diagnostics["sim_node: status"]["rejected"] == 0
        assert probe.diagnostics["policy_node: status"]["model_ms"] > 0
        assert probe.diagnostics[f"policy_node: {FORCE}"]["received"] > 500

    def test_a_frozen_policy_node_holds_the_arm_until_it_is_back(self):
        self.catch_the_arm_moving()
        freeze(pid_of("policy_node"))
        try:
            self.probe.wait_for_state("holding: no heartbeat")
            self.probe.assert_comes_to_rest()
        finally:
            os.kill(pid_of("policy_node"), signal.SIGCONT)
        self.catch_the_arm_moving()

    def test_excess_force_latches_a_fault_until_reset(self):
        probe = self.probe
        wrenches = probe.publisher(WrenchStamped, FORCE, listeners=2)
        probe.meet("motion_node")
        self.catch_the_arm_moving()
        collision = WrenchStamped()
        collision.header.stamp = probe.node.get_clock().now().to_msg()
        collision.wrench.force.z = -200.0
        wrenches.publish(collision)
        probe.wait_for_state("is over force.max_force_n")
        probe.assert_comes_to_rest()
        refusal = probe.call(names.START)
        assert not refusal.success
        assert "vla/reset" in refusal.message
        self.restart()
        self.catch_the_arm_moving()

    def test_halt_latches_a_fault(self):
        halt = self.probe.publisher(Bool, names.HALT, listeners=2)
        self.catch_the_arm_moving()
        halt.publish(Bool(data=True))
        self.probe.wait_for_state("fault: halted")
        self.probe.assert_comes_to_rest()
        self.restart()

    def test_an_empty_chunk_is_a_fault(self):
        chunks = self.probe.publisher(JointTrajectory, names.ACTION_CHUNK, listeners=2)
        self.catch_the_arm_moving()
        chunks.publish(JointTrajectory())
        self.probe.wait_for_state("fault: bad action chunk")
        self.restart()

    def test_stop_stands_until_start(self):
        self.catch_the_arm_moving()
        assert self.probe.call(names.STOP).success
        self.probe.assert_comes_to_rest()
        assert self.probe.state == "idle"
        assert self.probe.call(names.TARE).success
        self.restart()
        self.catch_the_arm_moving()

    def test_policy_node_follows_its_lifecycle(self):
        probe = self.probe
        self.catch_the_arm_moving()
        state = probe.call("policy_node/get_state", kind=GetState).current_state
        assert state.id == State.PRIMARY_STATE_ACTIVE
        self.change_lifecycle(Transition.TRANSITION_DEACTIVATE)
        probe.wait_for_state("policy_node is not active")
        probe.assert_comes_to_rest()
        self.change_lifecycle(Transition.TRANSITION_CLEANUP)
        self.change_lifecycle(Transition.TRANSITION_CONFIGURE)
        self.change_lifecycle(Transition.TRANSITION_ACTIVATE)
        self.restart()
        self.catch_the_arm_moving()

    def test_a_limit_cannot_be_changed_on_a_running_node(self):
        change = Parameter("force.max_force_n", value=1000.0).to_parameter_msg()
        request = SetParameters.Request(parameters=[change])
        (result,) = self.probe.call("motion_node/set_parameters", request, SetParameters).results
        assert not result.successful
        assert "read-only" in result.reason

    def test_the_public_topics_and_services_keep_their_types(self):
        node, public = self.probe.node, PUBLIC_TOPICS | PUBLIC_SERVICES

        def graph():
            return dict(node.get_topic_names_and_types() + node.get_service_names_and_types())

        self.catch_the_arm_moving()
        self.probe.wait_for(lambda: public.keys() <= graph().keys())
        found = graph()
        assert {name: found.get(name) for name in public} == {n: [t] for n, t in public.items()}

    def test_motion_node_runs_without_torch(self):
        self.catch_the_arm_moving()
        libraries = {
            n: Path(f"/proc/{pid_of(n)}/maps").read_text() for n in ("policy_node", "motion_node")
        }
        assert "libtorch" in libraries["policy_node"]
        assert "libtorch" not in libraries["motion_node"]
