"""Small robots with collision shapes, and a dry run of motion on them."""

import numpy as np

from vla_ros.messages.status import Heartbeat
from vla_ros.messages.trajectory import Trajectory
from vla_ros.motion.supervisor import Supervisor

from support.streams import MS, T0, make_config

BALL = '<sphere radius="0.05"/>'


def link(name, form="", xyz="0 0 0"):
    shape = f'<collision><origin xyz="{xyz}"/><geometry>{form}</geometry></collision>'
    return f'<link name="{name}">{shape * bool(form)}</link>'


def joint(name, parent, child, kind="prismatic", axis="1 0 0", xyz="0 0 0", more=""):
    return (
        f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>'
        f'<origin xyz="{xyz}"/><axis xyz="{axis}"/>{more}'
        '<limit lower="-3" upper="3" effort="1" velocity="9"/></joint>'
    )


def gantry(form=BALL, joints="ab", more=""):
    """Its head is at x = a, y = b. By default that is a ball of radius 0.05."""
    return (
        f'<robot name="gantry">{link("base")}{link("car")}{link("head", form)}'
        f"{joint(joints[0], 'base', 'car')}{joint(joints[1], 'car', 'head', axis='0 1 0')}"
        f"{more}</robot>"
    )


def wall(x, name="wall", **more):
    """It is 1 mm thick, and the default head touches it at a = x."""
    solid = {"box_m": [0.001, 4, 4], "position_m": [x + 0.0505, 0, 0], **more}
    return {f"collisions.obstacles.{name}": solid}


def cell(folder, urdf=None, **settings):
    (folder / "gantry.urdf").write_text(urdf or gantry())
    return make_config(**{"arm.urdf": str(folder / "gantry.urdf"), **settings})


def twins(folder, **settings):
    """Two gantries, which face each other from 1 m apart unless `settings` says otherwise."""
    (folder / "twin.urdf").write_text(gantry(joints="xy"))
    limits = {"min_position": -2.0, "max_position": 2.0, "max_velocity": 1.0}
    second = {"joints": ["x", "y"], "command_topic": "/twin", "workspace": "none", **limits}
    second |= {"urdf": str(folder / "twin.urdf"), "home": [0.0, 0.0]}
    second |= {"max_acceleration": 8.0, "max_jerk": 100.0}
    place = {"collisions.second_base_m": [1, 0, 0], "collisions.second_base_rpy": [0, 0, np.pi]}
    return cell(folder, second_arm=second, **{**place, **settings})


class DryRun:
    """The arms are where they are commanded. `path` has their joints at every update."""

    def __init__(self, config, position=None, start=True):
        self.config = config.model_copy(update={"dry_run": True})
        self.supervisor, self.now, self.force_n = Supervisor(self.config), T0, 0.0
        self.names = tuple(name for arm in config.arms for name in arm.joints)
        self.path = [np.array(position or [0.0] * len(self.names))]
        self.states, self.grips, self._commanding = [], [], False
        self.run(0.3)
        if start:
            self.supervisor.start(self.now)

    @property
    def state(self):
        return str(self.supervisor.status())

    def chunk(self, rows, joints=None):
        times_ns = np.arange(1, len(rows) + 1) * 100 * MS
        chunk = Trajectory(self.now, joints or self.names, times_ns, np.array(rows, float))
        self.supervisor.on_chunk(chunk, self.now)

    def go(self, velocity, seconds):
        """Act as a policy that always wants this velocity from where the arms are."""
        for _ in range(round(seconds / 0.14)):
            self.chunk(self.path[-1] + np.outer(0.1 * np.arange(1, 9), velocity))
            self.run(0.14)

    def run(self, seconds):
        supervisor = self.supervisor
        for _ in range(round(seconds / 0.02)):
            self.now += 20 * MS
            for arm in supervisor.arms:
                for stream in self.config.joint_states.values():
                    arm.sensors.add_joints(
                        stream.topic, self.now, self.names, self.path[-1], self.now
                    )
                if arm.setup.force:
                    arm.sensors.add_wrench(self.now, (self.force_n, 0, 0, 0, 0, 0), self.now)
            supervisor.on_heartbeat(Heartbeat(), self.now)
            grip = supervisor.update(self.now)[0].gripper
            self._commanding |= supervisor.active
            if self._commanding:
                self.path.append(np.concatenate([arm.commanded for arm in supervisor.arms]))
            self.grips += [(self.path[-1], grip)] * (grip is not None)
            self.states.append(supervisor.state)
