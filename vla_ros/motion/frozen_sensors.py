"""Notices that an arm's joint states, or its force sensor, repeat one reading."""

from vla_ros.config import ArmSetup, Config
from vla_ros.motion.problems import Kind, Problem
from vla_ros.motion.sensors import ArmSensors
from vla_ros.timeline.force import Wrench
from vla_ros.timeline.repeats import FROZEN_NS, RepeatWatch, Travel, frozen_text

# Above encoder noise. A stiff tool that is pressed this far in already feels tens of newtons.
_MOVED_RAD = 0.001
# Over this much travel, a tool's weight and inertia change the wrench by several counts.
_FAR_RAD = 0.1


class FrozenSensors:
    """Each problem stands until the reading changes. Frozen joints that never showed noise look
    just like a blocked arm, and are left to the tracking and stall rules.

    Attributes:
        joints_problem: Why the joint states cannot be believed.
        force_problem: Why the force stop could not act.
    """

    def __init__(self, config: Config, setup: ArmSetup, sensors: ArmSensors) -> None:
        self.joints_problem: Problem | None = None
        self.force_problem: Problem | None = None
        self._sensors, self._force_key = sensors, setup.force_name
        self._joints, self._force = RepeatWatch(), RepeatWatch()
        self._travel = Travel(_MOVED_RAD)
        topics = sensors.joints.topics
        self._joint_keys = [k for k, s in config.joint_states.items() if s.topic in topics]
        self._watches_joints = not any(config.joint_states[k].may_repeat for k in self._joint_keys)
        self._watches_force = setup.force is not None and not setup.force.may_repeat
        self._other_simulator = config.use_sim_time and not config.sim

    def observe(self, commanded_at_rest: bool) -> None:
        """Look at the newest readings. Needs the joint states to be fresh."""
        series = self._sensors.joints.series.values()
        position = [each.values[-1] for each in series]
        learning = not (self._joints.noisy and self._force.noisy)
        at_rest = learning and commanded_at_rest and not self._sensors.moving
        if self._watches_joints:
            self._joints.look(position, min(each.times[-1] for each in series), at_rest)
            self.joints_problem = self._joints_frozen()
        force = self._sensors.force
        if self._watches_force and force is not None and force.values:
            # A dead band hides the noise until there is a contact.
            free = at_rest and not self._sensors.touching
            if self._force.look(force.values[-1], force.times[-1], free):
                self._travel.restart(position)
                self.force_problem = None
            else:
                self._travel.add(position, self._force.repeated_ns)
                self.force_problem = self._force_frozen(force.name, force.values[-1])

    def _joints_frozen(self) -> Problem | None:
        if not (self._joints.noisy and self._joints.repeated_ns >= FROZEN_NS):
            return None
        name, key = " and ".join(self._sensors.joints.topics), f"joint_states.{self._joint_keys[0]}"
        return Problem(Kind.SENSOR, frozen_text(name, key, "its encoders' noise has stopped"))

    def _force_frozen(self, name: str, wrench: Wrench) -> Problem | None:
        # A sensor that froze before this node began has shown no noise. But a constant that a
        # simulator makes up has zeros or round numbers in it, and a measurement has none.
        never_moves = self._travel.distance > _FAR_RAD and all(v != round(v, 3) for v in wrench)
        suspect = self._force.noisy or (never_moves and not self._other_simulator)
        if not (suspect and self._travel.moving_ns >= FROZEN_NS):
            return None
        what = "it repeats one value while the arm moves, so the force stop cannot act"
        return Problem(Kind.SENSOR, frozen_text(name, self._force_key, what))
