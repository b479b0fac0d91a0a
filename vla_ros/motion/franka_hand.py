"""Keeps an opening goal from becoming a grasp on Franka's hand.

The hand has one action for both. It grasps, at full force, whenever the goal is narrower than the
fingers stand, and it refuses a goal wider than it measured in homing. So no fixed position means
"open" from everywhere, and each opening goal is chosen against the fingers' present position.
"""

from vla_ros.config.arm import Gripper

# For each finger. The hand ignores a goal within 0.05 mm of the fingers, and would keep squeezing.
CLEARANCE_M = 0.00025


def is_franka_hand(gripper: Gripper) -> bool:
    """Whether the action and the joint have the names that franka_gripper gives them."""
    action = (gripper.action or "").rpartition("/")[2]
    return action == "gripper_action" and gripper.joint.endswith("_finger_joint1")


class FrankaHand:
    """What the hand is doing. This outlasts an episode, as a grasp does.

    Attributes:
        position_m: One finger's distance from the middle, as the hand last published it.
        busy: Whether the last goal has yet to end.
        grasping: Whether the last goal was a closing one.
    """

    def __init__(self) -> None:
        self.position_m: float | None = None
        self.busy = self.grasping = False

    def opening_goal(self, wanted_m: float, fully: bool) -> float | None:
        """Return a position that the hand will take as a move, or None if there is none yet.

        Args:
            wanted_m: Where the fingers should be.
            fully: Whether that is `gripper.open`, so that whatever is held must be let go.
        """
        # Fingers that are still opening could pass the goal before it reaches the hand.
        if self.position_m is None or (self.busy and not self.grasping):
            return None
        least_m = self.position_m + CLEARANCE_M
        if wanted_m >= least_m:
            return wanted_m
        holds_something_wider = self.grasping and not self.busy
        return least_m if fully and holds_something_wider else None
