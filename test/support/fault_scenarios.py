"""A fault of the real nodes, and the bag that they write of it.

These run in test_kills.py, on its nodes, to save starting others. The last one ends the nodes.
"""

import numpy as np
import pytest
from geometry_msgs.msg import WrenchStamped
from mcap.reader import make_reader
from std_msgs.msg import Bool

from vla_ros import names
from vla_ros.config import load_config
from vla_ros.evaluation.offline import Conditions, evaluate_bag
from vla_ros.recordings.bags import open_bag, read_bag
from vla_ros.sim.robot import ARM_COMMAND, CAMERAS, FORCE, GRIPPER_COMMAND, JOINT_STATES

from support.rig import INSTRUCTION


def with_frames(folder):
    files = folder.glob("fault_*/metadata.yaml")
    return [file.parent for file in files if CAMERAS["wrist"] in file.read_text()]


class FaultScenarios:
    @pytest.fixture(scope="class")
    def bag(self, nodes, folder):
        earlier = set(folder.glob("fault_*"))
        nodes.start_from_home()
        wrenches = nodes.probe.publisher(WrenchStamped, FORCE, listeners=2)
        nodes.probe.meet("motion_node")
        nodes.probe.wait(0.5)
        nodes.catch_the_arm_moving()
        collision = WrenchStamped()
        collision.header.stamp = nodes.probe.node.get_clock().now().to_msg()
        collision.wrench.force.z = -200.0
        wrenches.publish(collision)
        nodes.probe.wait_for(lambda: set(with_frames(folder)) - earlier)
        (bag,) = set(folder.glob("fault_*")) - earlier
        return bag

    def test_the_bag_holds_the_inputs_the_cause_and_the_braking(self, nodes, bag):
        with open_bag(bag) as opened:
            messages = list(opened.messages())
        assert not opened.warnings

        def on(topic):
            return [message for message in messages if message.topic == f"/{topic.lstrip('/')}"]

        for topic in (JOINT_STATES, GRIPPER_COMMAND, names.ACTION_CHUNK, names.HEARTBEAT):
            assert on(topic), topic
        assert on(names.INSTRUCTION)[0].deserialise().data == INSTRUCTION
        (cause,) = [each for each in on(FORCE) if each.deserialise().wrench.force.z == -200]
        assert "is over force.max_force_n" in on(names.STATE)[-1].deserialise().data
        assert any(command.time_ns >= cause.time_ns for command in on(ARM_COMMAND))
        last = on(ARM_COMMAND)[-1].deserialise().points[-1]
        assert list(last.positions) == list(nodes.probe.commands[-1].points[-1].positions)
        assert on(JOINT_STATES)[-1].time_ns > cause.time_ns + 500_000_000
        for topic in CAMERAS.values():
            assert on(topic)[0].time_ns < cause.time_ns < on(topic)[-1].time_ns

    def test_it_is_one_file_in_order_for_any_reader(self, bag):
        (file,) = bag.glob("*.mcap")
        with file.open("rb") as stream:
            records = make_reader(stream).iter_messages(log_time_order=False)
            times_ns = [message.log_time for _, _, message in records]
        assert len(times_ns) == len(list(read_bag(bag)))
        assert times_ns == sorted(times_ns)

    def test_eval_scores_the_bag_as_it_is(self, bag, shipped_policy):
        result = evaluate_bag(bag, shipped_policy, load_config(), Conditions())
        assert (result.instruction, result.truth, result.warnings) == (INSTRUCTION, "commands", [])
        assert np.isfinite(result.decisions.recorded).any()

    def test_a_fault_just_before_ctrl_c_is_written_without_policy_node(self, nodes, folder):
        earlier = set(folder.glob("fault_*"))
        nodes.processes["policy_node"].kill()
        halt = nodes.probe.publisher(Bool, names.HALT, listeners=2)
        nodes.ask(names.RESET)
        halt.publish(Bool(data=True))
        nodes.probe.wait_for_state("fault: halted")
        nodes.processes["motion_node"].terminate()
        assert nodes.processes["motion_node"].wait(60) == 0
        (bag,) = set(folder.glob("fault_*")) - earlier
        states = [message.deserialise().data for message in read_bag(bag, [names.STATE])]
        assert states[-1] == "fault: halted through vla/halt"
