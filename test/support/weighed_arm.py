"""The real Supervisor on MuJoCo's UR5e, with a tool of any weight and a sensor in any frame.

MuJoCo's force sensor is the truth. A contact is a force that MuJoCo applies to the tool.
"""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
import yaml
from scipy.spatial.transform import Rotation

from vla_ros.config import load_config
from vla_ros.messages import standard
from vla_ros.motion.controller.state import ControllerState
from vla_ros.recordings.writer import BagWriter
from vla_ros.sim import cell

from support.bench import CYCLE, Bench
from support.streams import MS

LIMIT_N = 40.0
DOWN = np.array([0.0, -1.57, 1.57, -1.57, -1.57, 0.0])
# Each as an offset from DOWN. They tilt the tool about two axes.
SURVEY = np.array([[0, 0, 0, 1.2, 0, 0], [0, 0, 0, 0, 1.2, 0.8], [0, 0, 0, -1.2, 0, 0]])
BIAS = np.array([4.0, -7.0, 11.0, 0.2, -0.3, 0.1])
CENTER_M = (0.02, -0.01, 0.07)
_NOISE = np.repeat([0.3, 0.01], 3)
_ENCODER_NOISE_RAD = 2e-5
_FINGERS_KG = 1e-4


@dataclass(frozen=True)
class Tool:
    """`rpy` turns the sensor against the flange, and `base_rpy` the base against the world."""

    mass_kg: float = 1.5
    frame_id: str = "tool0"
    rpy: tuple = (0.0, 0.0, 0.0)
    base_rpy: tuple = (0.0, 0.0, 0.0)
    sign: int = 1
    compensated: bool = False


def urdf(mass_kg=0.0):
    """Return the cell's kinematics alone, with this mass as the only one beyond the flange."""
    robot = ElementTree.parse(Path(cell.__file__).with_name("ur5e.urdf")).getroot()
    for link in robot.findall("link"):
        link[:] = []
    extra = f"""<robot><link name="load"><inertial><mass value="{mass_kg}"/>
        <inertia ixx="0" iyy="0" izz="0" ixy="0" ixz="0" iyz="0"/></inertial></link>
        <joint name="load" type="fixed"><parent link="tool0"/><child link="load"/>
        <origin xyz="{" ".join(map(str, CENTER_M))}"/></joint></robot>"""
    robot.extend(ElementTree.fromstring(extra))
    return ElementTree.tostring(robot, encoding="unicode")


def config_file(folder, payload=None, urdf_kg=0.0, with_urdf=True):
    """Write a config with ur5e_sim's limits on motion, and a force limit of 40 N."""
    shipped = load_config("ur5e_sim").arm
    keys = (
        "joints",
        "min_position",
        "max_position",
        "max_velocity",
        "max_acceleration",
        "max_jerk",
    )
    arm = {key: list(getattr(shipped, key)) for key in keys}
    arm |= {"command_topic": "/command", "workspace": "none", "base_link": "base_link"}
    if with_urdf:
        (folder / "robot.urdf").write_text(urdf(urdf_kg))
        arm |= {"urdf": str(folder / "robot.urdf"), "tool_link": "tcp"}
    force = {"topic": "/force", "max_force_n": LIMIT_N, "max_torque_nm": 12.0}
    values = {
        "dry_run": False,
        "cameras": {"scene": {"topic": "/scene"}},
        "joint_states": {"arm": {"topic": "/joints"}},
        "force": force | ({"payload": payload} if payload else {}),
        "arm": arm,
    }
    (folder / "robot.yaml").write_text(yaml.safe_dump({"/**": {"ros__parameters": values}}))
    return folder / "robot.yaml"


class Physics:
    """The arm's servos chase a target, and its drivers publish what MuJoCo measures.

    `contact_n` acts on the tool, in the base's axes, and grows by `contact_n_s` each second.
    """

    def __init__(self, tool, position=DOWN):
        self.tool, self.contact_n, self.contact_n_s = tool, np.zeros(3), np.zeros(3)
        self.model = model = cell.load_model()
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
        model.opt.gravity[:] = Rotation.from_euler("xyz", tool.base_rpy).inv().apply([0, 0, -9.81])
        for finger in ("left_finger", "right_finger"):
            model.body(finger).mass[:] = _FINGERS_KG
        model.body("gripper").mass[:] = tool.mass_kg - 2 * _FINGERS_KG
        model.body("gripper").ipos[:] = CENTER_M
        self.data = mujoco.MjData(model)
        mujoco.mj_setConst(model, self.data)
        self.data.qpos[:6] = position
        self._flange, self._body = model.site("flange").id, model.body("gripper").id
        self._turn = Rotation.from_euler("xyz", tool.rpy).as_matrix()
        self._random = np.random.default_rng(0)

    @property
    def rotation(self):
        return self.data.site_xmat[self._flange].reshape(3, 3).copy()

    def step(self, target, now_ns):
        data, tool = self.data, self.tool
        self.contact_n = self.contact_n + self.contact_n_s * CYCLE / 1e9
        data.ctrl[:6], data.xfrc_applied[self._body, :3] = target, self.contact_n
        position = data.qpos[:6] + _ENCODER_NOISE_RAD * self._random.standard_normal(6)
        mujoco.mj_step(self.model, data)
        wrench = -data.sensordata[:6].reshape(2, 3)
        if tool.compensated:
            weight = tool.mass_kg * self.model.opt.gravity @ self.rotation
            wrench = wrench - [weight, np.cross(CENTER_M, weight)]
        error = BIAS + _NOISE * self._random.standard_normal(6)
        wrench = tool.sign * wrench @ self._turn + error.reshape(2, 3)
        if tool.frame_id == "base_link":
            wrench = wrench @ (self.rotation @ self._turn).T
        return [
            standard.joint_state("/joints", now_ns, cell.ARM_JOINTS, position.tolist()),
            standard.wrench("/force", now_ns, tool.frame_id, wrench.ravel().tolist()),
        ]


def record(folder, tool, offsets=SURVEY, seconds_each=1.5, contact=lambda seconds: 0.0):
    """Write a bag in which the arm goes from DOWN through the offsets, and return its folder."""
    physics, now_ns = Physics(tool), 1_700_000_000 * 10**9
    shares = (1 - np.cos(np.linspace(0, np.pi, round(seconds_each * 1e9 / CYCLE)))) / 2
    poses = DOWN + np.vstack([np.zeros(6), offsets])
    path = np.vstack([a + np.outer(shares, b - a) for a, b in pairwise(poses)])
    with BagWriter(folder) as bag:
        for index, target in enumerate(path):
            physics.contact_n[0] = contact(index * CYCLE / 1e9)
            for message in physics.step(target, now_ns + index * CYCLE):
                bag.write(message)
    return folder


class WeighedArm(Bench):
    """A started arm, with the tool pointing down."""

    def __init__(self, tool, config, position=DOWN, start=True):
        self.physics, self._readers = Physics(tool, position), None
        self.stopped_at_n = None
        super().__init__(start, position, config=load_config(str(config)))

    def go(self, goal, speed=1.2, seconds=None):
        """Lead the arm to `goal` as a policy would, or only for so long. It ends at a stop."""
        end_ns = self.now + (seconds or 10) * 1e9
        while self.supervisor.active and self.now < end_ns:
            way = goal - self.path[-1]
            if seconds is None and np.abs(way).max() < 0.005 and self.speed < 0.05:
                return
            steps = 0.1 * speed * np.arange(1, 9)[:, None]
            self.chunk(self.path[-1] + np.clip(way, -steps, steps))
            self.run(0.14)

    def press(self, direction, rate_n_s=100.0):
        """Raise a contact along `direction`, and return its size when the arm was stopped."""
        force_n, unit = (
            np.linalg.norm(self.physics.contact_n),
            direction / np.linalg.norm(direction),
        )
        while self.supervisor.active and force_n < 3 * LIMIT_N:
            force_n += rate_n_s * CYCLE / 1e9
            self.physics.contact_n = force_n * unit
            self.run(CYCLE / 1e9)
        return force_n

    def weight_change(self):
        """Return by how much the tilt from DOWN has moved the reading: in the base, for 1 kg."""
        gravity, start = self.physics.model.opt.gravity, Physics(self.physics.tool)
        mujoco.mj_kinematics(start.model, start.data)
        return gravity - self.physics.rotation @ (gravity @ start.rotation)

    def _sense(self):
        self._readers = self._readers or self.supervisor.inputs()
        for message in self.physics.step(self.path[-1], self.now):
            self._readers[message.topic][message.type](message.data, self.now)
        if self.supervisor.overloaded:
            self.stopped_at_n = np.linalg.norm(self.physics.contact_n)
        state = ControllerState(self.now - CYCLE, self.controller.reference[:2], None, None)
        self.supervisor.on_controller_state(0, state, self.now)
        if self._steady % (50 * MS) == 0:
            self.supervisor.on_heartbeat(self.heartbeat, self.now)
