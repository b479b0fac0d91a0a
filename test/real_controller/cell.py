"""The real controller manager on mock hardware, and motion_node. This process is all the rest."""

import random
import subprocess
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rclpy
import yaml
from controller_manager_msgs.srv import ConfigureController, LoadController, SwitchController
from geometry_msgs.msg import WrenchStamped
from rclpy.executors import SingleThreadedExecutor
from rclpy.serialization import deserialize_message
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory

from real_controller.outputs import FORWARD, ForwardRecord, TrajectoryRecord
from vla_ros import names
from vla_ros.config import load_config
from vla_ros.launching import ros2_control
from vla_ros.launching.description import describe
from vla_ros.launching.processes import any_finished, running
from vla_ros.launching.ros2_control import CONTROLLER, MANAGER
from vla_ros.messages import standard
from vla_ros.messages.status import HEARTBEAT_PERIOD_NS, Heartbeat
from vla_ros.messages.trajectory import Trajectory
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import latched
from vla_ros.sim.cell import FINGER_JOINT
from vla_ros.sim.robot import FORCE, JOINT_STATES

ARM = load_config("ur5e_sim").arm
HOME = np.array(ARM.home)
GRIPPER, BROADCASTER = "gripper_controller", "joint_state_broadcaster"
PATIENCE_S = 60
SWING_RAD = 0.5  # of the base, which keeps the tool inside the workspace
_TICK_S = 0.004
_CHUNK_PERIOD_NS = 133_000_000
_CHUNK_TIMES_NS = np.arange(1, 9) * 100_000_000
_ASK_AGAIN_S = 3.0
_REAL_TIME = ("chrt", "--fifo", "30")


def may_run_in_real_time():
    return subprocess.run([*_REAL_TIME, "true"], capture_output=True, check=False).returncode == 0


def manager_parameters(rate_hz, from_desired_state):
    forward = "forward_command_controller/ForwardCommandController"
    shipped = yaml.safe_load(ros2_control.shipped_file("simulated_cell.yaml").read_text())
    shipped = {node.removeprefix("/**/"): settings for node, settings in shipped.items()}
    shipped[MANAGER]["ros__parameters"] |= {
        "update_rate": rate_hz,
        BROADCASTER: {"type": "joint_state_broadcaster/JointStateBroadcaster"},
        FORWARD: {"type": forward},
        GRIPPER: {"type": forward},
    }
    own = shipped[CONTROLLER]["ros__parameters"]
    own[ros2_control.from_command_parameter()] = from_desired_state
    for name, joints in (FORWARD, list(ARM.joints)), (GRIPPER, [FINGER_JOINT]):
        shipped[name] = {"ros__parameters": {"joints": joints, "interface_name": "position"}}
    return shipped


class Cell(PollingNode):
    """The force sensor, the policy and the operator. They run only inside `wait_for`.

    Attributes:
        speed: The peak of the base's swing that the chunks ask for, in rad/s.
        path: Gives a chunk's rows for their times. At first it is that swing.
        output: What the arm's controller has put out.
    """

    def __init__(self, context, processes, controller, rate_hz):
        super().__init__("operator", context=context, start_parameter_services=False)
        self.processes, self.controller = processes, controller
        self.state, self.states, self.speed = "", [], 1.0
        self.path = self._swing
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(self)
        self._beat_ns = self._chunk_ns = 0
        self._joints, self._callers = None, {}
        self._wrenches = self.create_publisher(WrenchStamped, FORCE, 100)
        self._beats = self.create_publisher(String, names.HEARTBEAT, 10)
        self._chunks = self.create_publisher(JointTrajectory, names.ACTION_CHUNK, 10)
        positions = {**dict(zip(ARM.joints, ARM.home, strict=True)), FINGER_JOINT: 0.0}
        hardware = self.create_publisher(String, ros2_control.HARDWARE_TOPIC, latched())
        hardware.publish(String(data=ros2_control.mock_hardware(positions)))
        self.output = (
            ForwardRecord(self, rate_hz) if controller == FORWARD else TrajectoryRecord(self)
        )
        self.polled += (
            self.create_subscription(JointState, JOINT_STATES, self._on_joints, 1, raw=True),
        )
        self.create_subscription(String, names.STATE, self._on_state, latched(100))

    def _on_joints(self, data):
        self._joints = data

    def _on_state(self, message):
        self.state = message.data
        self.states.append(message.data)

    @property
    def position(self):
        joints = deserialize_message(self._joints, JointState)
        return np.array([joints.position[joints.name.index(name)] for name in ARM.joints])

    def send_force(self, force_n=0.0):
        """Return the time just before it was published."""
        values = [random.gauss(0, 0.3), 0, force_n, 0, 0, 0]
        data = standard.wrench(FORCE, time.time_ns(), "tool0", values).data
        sent_ns = time.time_ns()
        self._wrenches.publish(data)
        return sent_ns

    def _swing(self, times_ns):
        phase = times_ns / 1e9 * self.speed / SWING_RAD
        wanted = HOME + np.outer(np.sin(phase), [SWING_RAD, 0, 0, 0, 0, SWING_RAD])
        position, reach = self.position, self.speed * _CHUNK_TIMES_NS[:, None] / 1e9
        return position + np.clip(wanted - position, -reach, reach)

    def _send_chunk(self, now_ns):
        rows = self.path(now_ns + _CHUNK_TIMES_NS)
        chunk = Trajectory(now_ns, ARM.joints, _CHUNK_TIMES_NS, rows)
        self._chunks.publish(standard.joint_trajectory("", 0, chunk).data)

    def wait_for(self, condition, timeout_s=PATIENCE_S):
        deadline_s = time.monotonic() + timeout_s
        while not condition():
            assert time.monotonic() < deadline_s, f"gave up; the states were {self.states[-8:]}"
            assert not any_finished(self.processes)
            self._executor.spin_once(timeout_sec=_TICK_S)
            self.poll()
            now_ns = self.send_force()
            if now_ns >= self._beat_ns:
                self._beat_ns = now_ns + HEARTBEAT_PERIOD_NS
                self._beats.publish(String(data=Heartbeat().model_dump_json()))
            if now_ns >= self._chunk_ns and self.state.startswith(("running", "holding")):
                self._chunk_ns = now_ns + _CHUNK_PERIOD_NS
                self._send_chunk(now_ns)

    def wait(self, seconds):
        end_s = time.monotonic() + seconds
        self.wait_for(lambda: time.monotonic() > end_s, seconds + PATIENCE_S)

    def call(self, name, kind=Trigger, /, **fields):
        """Ask again if there is no answer: one to a client that is not yet discovered is lost."""
        if name not in self._callers:
            self._callers[name] = self.create_client(kind, name)
        client = self._callers[name]
        self.wait_for(client.service_is_ready)
        for _ in range(round(PATIENCE_S / _ASK_AGAIN_S)):
            future = client.call_async(kind.Request(**fields))
            end_s = time.monotonic() + _ASK_AGAIN_S
            self.wait_for(lambda f=future, end_s=end_s: f.done() or time.monotonic() > end_s)
            if future.done():
                return future.result()
            client.remove_pending_request(future)
        raise AssertionError(f"{name} does not answer")

    def load(self, *controllers):
        for name in controllers:
            self.call(f"/{MANAGER}/load_controller", LoadController, name=name)
            assert self.call(f"/{MANAGER}/configure_controller", ConfigureController, name=name).ok

    def switch(self, on=(), off=()):
        fields = {"activate_controllers": on, "deactivate_controllers": off, "strictness": 1}
        assert self.call(f"/{MANAGER}/switch_controller", SwitchController, **fields).ok

    def start(self):
        """Start once motion_node says that it can."""
        deadline_s = time.monotonic() + PATIENCE_S
        while not (answer := self.call(names.START)).success:
            assert time.monotonic() < deadline_s, answer.message
            self.wait(0.1)
        self.wait_for(lambda: self.state.startswith(("running", "holding")))

    def catch_moving(self, speed=0.5):
        """Return while the arm runs at about `speed`, or faster."""
        deadline_s = time.monotonic() + PATIENCE_S
        while True:
            assert time.monotonic() < deadline_s, f"too slow; the states were {self.states[-8:]}"
            before, before_s = self.position, time.monotonic()
            self.wait(0.04)
            moved = np.abs(self.position - before).max()
            if self.state == "running" and moved > speed * (time.monotonic() - before_s):
                return

    def stop(self):
        """Stop, and wait until the arm stands."""
        assert self.call(names.STOP).success
        self.wait(0.8)


@contextmanager
def real_cell(
    controller=CONTROLLER,
    rate_hz=500,
    from_desired_state=True,
    drops_late_commands=True,
    load=True,
    checkout=None,
    real_time=False,
):
    """Yield a `Cell` in a ROS domain of its own, on loopback.

    Args:
        controller: The arm's: `CONTROLLER` or `FORWARD`.
        rate_hz: The manager's.
        from_desired_state: The trajectory controller's interpolate_from_desired_state.
        drops_late_commands: Whether the manager has the shipped Fast DDS profiles.
        load: Whether the arm's controller is loaded and activated, as the others are.
        checkout: Another version of the project, whose motion_node is run.
        real_time: Whether all of the manager's threads get real-time priority, and not only its
            loop. Commands come in on the others.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        parameters = folder / "controllers.yaml"
        parameters.write_text(yaml.safe_dump(manager_parameters(rate_hz, from_desired_state)))
        overrides = {"motion.fault_dir": str(folder), "motion.max_episode_s": 3600.0}
        if controller == FORWARD:
            overrides |= {"arm.controller": "forward", "arm.command_topic": f"/{FORWARD}/commands"}
        whole = describe("ur5e_sim", overrides, log_level="warn")
        motion = whole.commands["motion_node"]
        if checkout:
            motion = ["env", "-C", str(checkout), f"PYTHONPATH={checkout}", *motion]
        late = ros2_control.shipped_file(ros2_control.LATE_COMMANDS)
        manager = ros2_control.manager_command(
            parameters, late if drops_late_commands else None, "error"
        )
        commands = {"motion_node": motion, MANAGER: [*(_REAL_TIME * real_time), *manager]}
        processes = stack.enter_context(running(replace(whole, commands=commands)))
        context = rclpy.Context()
        rclpy.init(
            args=[],
            context=context,
            domain_id=whole.isolated_domain,
            signal_handler_options=SignalHandlerOptions.NO,
        )
        stack.callback(rclpy.shutdown, context=context)
        cell = Cell(context, processes, controller, rate_hz)
        stack.callback(cell.destroy_node)
        wanted = [BROADCASTER, GRIPPER, *([controller] if load else [])]
        cell.load(*wanted)
        cell.switch(on=wanted)
        cell.wait_for(lambda: cell.state and cell._joints and (cell.output.messages or not load))
        yield cell
