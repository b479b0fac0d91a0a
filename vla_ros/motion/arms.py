"""All of a robot's arms. Whatever starts, holds or stops one does the same to the others."""

from vla_ros.motion.arm_commander import ArmCommander
from vla_ros.motion.problems import Kind, Problem, first, problem_of


class Arms(tuple[ArmCommander, ...]):
    def at_rest(self, for_ns: int = 0) -> bool:
        """Whether every arm's command has stood still for so long."""
        return all(arm.at_rest(for_ns) for arm in self)

    def problem(self) -> Problem | None:
        """Say why an arm cannot be moved now, if one cannot."""
        return first(arm.problem() for arm in self)

    def gripper_absent(self) -> Problem | None:
        return first(problem_of(Kind.GRIPPER, arm.output.report.gripper_absent) for arm in self)

    def take_tare(self) -> None:
        """Zero each force sensor, unless its arm is still braking."""
        for arm in self:
            if arm.at_rest():
                arm.sensors.take_tare()

    def begin_activity(self) -> None:
        """Forget the last collision, and take the arms over."""
        for arm in self:
            arm.sensors.overload = None
            arm.resting_place.trail.forget_contact()
        self.resume()

    def resume(self) -> None:
        for arm in self:
            arm.take_over()
            arm.output.clear_events()

    def hold(self) -> None:
        """Brake. The arms stay ours."""
        for arm in self:
            arm.output.clear_events()
            arm.sensors.restore_limits()
            arm.sender.brake()

    def end_activity(self) -> None:
        """Brake. Once they are at rest, the arms are free for other commanders."""
        for arm in self:
            arm.output.wanted = False
            arm.relief.cancel_if_waiting()
        self.hold()

    def brake_urgently(self) -> None:
        """Send a stop at once, even where that may cost a small step."""
        for arm in self:
            arm.relief.stop(urgent=True)
            arm.sender.brake(urgent=True)
