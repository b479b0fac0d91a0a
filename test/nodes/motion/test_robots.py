"""Each shipped robot's config, with motion_node as a process and a stand-in for the driver."""

import re
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory

from vla_ros import names
from vla_ros.config import load_config
from vla_ros.contract import Action, Camera, Contract, Force, SecondArm
from vla_ros.launching.description import Description, node_command, node_environment
from vla_ros.launching.processes import any_finished, running
from vla_ros.messages import standard
from vla_ros.messages.status import Heartbeat
from vla_ros.messages.trajectory import Trajectory
from vla_ros.nodes.common.synchronizer import Synchronizer
from vla_ros.parameter_file import find_config
from vla_ros.timeline import Timeline

from support.stand_in import WRENCH_BIAS, Cell, forward_topic
from support.stand_in_drivers import CELLS
from support.stand_in_grippers import HAS_CONTROL_MSGS, NO_CONTROL_MSGS, probing_with_actions

pytestmark = pytest.mark.live

TURN = 0.25
LIVE = ("dry_run: true", "dry_run: false")
TOPIC_GRIPPER = (r"action: (\S+)/\w+", r"command_topic: \1/commands")
FORWARD = (
    r"command_topic: \S+/joint_trajectory\n",
    f"command_topic: {forward_topic(CELLS['so101'][0][0])}\n"
    "      controller: forward\n      command_rate_hz: 50.0\n",
)


def edited(name, folder, *edits):
    """Return a copy of a shipped config, changed as a lab would."""
    text = find_config(name).read_text()
    for pattern, replacement in edits:
        text, count = re.subn(pattern, replacement, text)
        assert count
    (folder / "robot.yaml").write_text(text)
    return folder / "robot.yaml"


class Lab:
    """Stands in for policy_node: heartbeats, and chunks that aim at `targets`."""

    def __init__(self, probe, name, config, processes):
        self.probe, self.config, self.targets, self.commanded = probe, config, {}, []
        self._processes, node = processes, probe.node
        self.arms = Cell(node, name).arms
        self._beats = node.create_publisher(String, names.HEARTBEAT, 1)
        self._chunks = node.create_publisher(JointTrajectory, names.ACTION_CHUNK, 10)
        node.create_subscription(
            JointTrajectory, names.COMMANDED_TRAJECTORY, lambda m: self.commanded.append(m), 10
        )
        node.create_timer(0.1, self._act)

    def _act(self):
        assert not any_finished(self._processes)
        self._beats.publish(String(data=Heartbeat().model_dump_json()))
        if self.targets:
            rows = np.tile(list(self.targets.values()), (5, 1))
            chunk = Trajectory(time.time_ns(), tuple(self.targets), np.arange(1, 6) * 10**8, rows)
            self._chunks.publish(standard.joint_trajectory("", 0, chunk).data)

    def wait_for(self, condition):
        self.probe.wait_for(lambda: condition() or self.probe.state.startswith("fault"), 60)
        assert condition(), self.probe.state

    def start(self):
        # On a loaded machine a stream can be stale at the instant of the call.
        for _ in range(10):
            self.wait_for(lambda: self.probe.state == "idle")
            if (reply := self.probe.call(names.START)).success:
                return
        pytest.fail(reply.message)

    def home(self):
        """An errand that is held up does not resume, so it is asked for again."""
        for _ in range(10):
            self.wait_for(lambda: self.probe.state == "idle")
            if self.probe.call(names.HOME).success:
                self.probe.wait_for(
                    lambda: self.probe.state.startswith("fault") or self._home(), 60
                )
                if self._home():
                    return
                assert "stopped while going home" in self.probe.state
                self.probe.call(names.RESET)
                self.probe.wait_for_state("idle")
        pytest.fail(self.probe.state)

    def _home(self):
        return self.probe.state.startswith("idle") and all(
            np.allclose(arm.position, section.home, atol=0.006)
            for arm, section in zip(self.arms, self.config.arms, strict=True)
        )

    def reach_and_grasp(self):
        """Aim each arm's first joint aside, a second arm's the other way, and close."""
        for sign, one in zip((1, -1), self.config.robot, strict=False):
            self.targets |= dict(zip(one.arm.joints, one.arm.home, strict=True))
            self.targets[one.arm.joints[0]] += sign * TURN
            self.targets[one.gripper.joint] = one.gripper.closed

    def arrived(self):
        return all(
            np.allclose(arm.position, [self.targets[j] for j in arm.driver.joints], atol=0.006)
            and arm.fingers.position == pytest.approx(arm.driver.hand.blocked_at)
            for arm in self.arms
        )


@contextmanager
def lab_with(name, path, fault_dir):
    config = load_config(path)
    # The stand-in shares this process, which a loaded machine holds up as no driver is.
    streams = [f"joint_states.{key}" for key in config.joint_states] + ["force"] * bool(
        config.force
    )
    patience = {f"{stream}.stale_s": 2.0 for stream in streams}
    patience |= {"motion.heartbeat_timeout_s": 5.0, "motion.max_hold_s": 60.0}
    settings = {"config": str(path), "motion.fault_dir": str(fault_dir), **patience}
    command = node_command(sys.executable, "motion_node", [], settings)
    description = Description({"motion_node": command}, node_environment(), None)
    with running(description) as processes, probing_with_actions() as probe:
        probe.wait_for(lambda: probe.state or any_finished(processes))
        yield Lab(probe, name, config, processes)


def observations(lab):
    """Return a list that the policy side's timeline fills."""
    config, snapshots = lab.config, []
    second = SecondArm() if config.second_arm else None
    contract = Contract(
        cameras=[Camera(name=name) for name in config.cameras],
        frame_period_ns=66_666_667,
        force=Force() if config.force else None,
        action=Action(space="joint_absolute", chunk_length=5, second_arm=second),
    )
    Synchronizer(lab.probe.node, Timeline(config.bind(contract), config), config, snapshots.append)
    return snapshots


@pytest.mark.parametrize("name", CELLS)
def test_as_shipped_it_observes_and_plans_but_reaches_no_controller(name, tmp_path):
    with lab_with(name, find_config(name), tmp_path) as lab:
        snapshots, node = observations(lab), lab.probe.node
        lab.start()
        lab.reach_and_grasp()
        lab.wait_for(lambda: snapshots and len(lab.commanded) > 5)

        seen = snapshots[-1].observation()
        state = [value for arm in lab.arms for value in (*arm.driver.start, arm.driver.hand.open)]
        np.testing.assert_allclose(seen.state[-1], state)
        assert [image.max() for image in seen.images.values()] == list(range(len(CELLS[name][1])))
        assert seen.tare == (pytest.approx(WRENCH_BIAS) if lab.config.force else None)

        for arm in lab.arms:
            assert not arm.trajectories + arm.streamed + arm.fingers.commands
            assert not any(map(node.count_publishers, arm.topics))
            assert not node.count_subscribers(f"{arm.driver.hand.action}/_action/status")


@pytest.mark.parametrize("name", CELLS)
def test_it_goes_home_and_follows_a_policy_within_its_limits(name, tmp_path):
    edits = [LIVE] if HAS_CONTROL_MSGS else [LIVE, TOPIC_GRIPPER]
    with lab_with(name, edited(name, tmp_path, *edits), tmp_path) as lab:
        first, scale = lab.arms[0], 1.0
        if first.driver.speed_scaling:
            first.speed_percent = 0.0
            lab.wait_for(lambda: "its program is not running" in lab.probe.state)
            first.speed_percent, scale = 50.0, 0.5
        lab.home()
        lab.start()
        lab.reach_and_grasp()
        lab.wait_for(lab.arrived)

        for arm, section in zip(lab.arms, lab.config.arms, strict=True):
            assert not arm.controller.rejections
            assert arm.peak_speed < 1.1 * scale * section.max_velocity[0]
        if first.driver.wrench:
            first.push_n = 1.2 * lab.config.force.max_force_n
            lab.probe.wait_for_state("fault: a force of")


def test_a_forward_controller_is_streamed_small_steps(tmp_path):
    with lab_with(
        "so101", edited("so101", tmp_path, LIVE, TOPIC_GRIPPER, FORWARD), tmp_path
    ) as lab:
        lab.start()
        lab.reach_and_grasp()
        lab.wait_for(lab.arrived)
        (arm,) = lab.arms
        steps = np.diff([arm.driver.start, *arm.streamed], axis=0)
        # A gap of more than three periods stops the arm.
        assert np.abs(steps).max() <= 3 / 50 * lab.config.arm.max_velocity[0]
        assert not arm.trajectories


@pytest.mark.skipif(not HAS_CONTROL_MSGS, reason=NO_CONTROL_MSGS)
@pytest.mark.parametrize("executor", ["auto", "default"])
@pytest.mark.parametrize("name", ["ur5e", "fr3", "so101"])
def test_a_grasp_is_one_goal_and_no_stop_and_a_rejection_holds_the_arm(name, executor, tmp_path):
    choice = ("version: 1", f"version: 1\n    executor: {executor}")
    with lab_with(name, edited(name, tmp_path, LIVE, choice), tmp_path) as lab:
        server, gripper = lab.arms[0].server, lab.config.gripper
        # An action's client subscribes to this last, so the server can then answer a goal.
        lab.wait_for(lambda: lab.probe.node.count_subscribers(f"{gripper.action}/_action/status"))
        lab.start()
        lab.reach_and_grasp()
        lab.wait_for(lambda: server.endings and lab.arrived())
        lab.probe.wait(0.5)
        assert (len(server.goals), server.endings) == (1, ["stalled"])
        assert server.motions == ["grasp"] * (name == "fr3")
        assert not [state for state in lab.probe.states if re.match("holding.*gripper", state)]

        server.rejects, lab.targets[gripper.joint] = True, gripper.open
        lab.wait_for(lambda: re.match(f"holding.*{gripper.action} rejected", lab.probe.state))
