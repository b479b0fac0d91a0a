"""Fingers, and real action servers for them that end their goals as the drivers' do."""

import importlib.util
import os
from contextlib import contextmanager

import numpy as np
from rclpy.action import ActionClient, ActionServer, GoalResponse
from rclpy.task import Future

from support.probe import probing
from support.stand_in_drivers import franka_motion

HAS_CONTROL_MSGS = importlib.util.find_spec("control_msgs") is not None
NO_CONTROL_MSGS = "needs control_msgs; the wheels have none"
_TRAVEL_S = 0.2


@contextmanager
def probing_with_actions():
    """In this process's own domain. rclpy leaves actions standing when their node is destroyed."""
    with probing(int(os.environ["ROS_DOMAIN_ID"])) as probe:
        try:
            yield probe
        finally:
            for each in list(probe.node.waitables):
                if isinstance(each, ActionServer | ActionClient):
                    each.destroy()


class Fingers:
    """`commands` has every position that they were told."""

    def __init__(self, hand):
        self.position = self.target = hand.open
        self.commands = []
        self._range = sorted((hand.open, hand.blocked_at))

    def command(self, position):
        self.target = position
        self.commands.append(position)

    @property
    def still(self):
        return abs(np.clip(self.target, *self._range) - self.position) < 1e-9

    def move(self, seconds):
        low, high = self._range
        most = (high - low) * seconds / _TRAVEL_S
        self.position += max(-most, min(min(max(self.target, low), high) - self.position, most))


class Server:
    """Call `update` after the fingers move. `endings` says how each goal ended.

    `gripper_controller` has ros2_control's defaults, `parallel_gripper_controller` also has
    `allow_stalling`, and `franka` is the hand with its default epsilon. `motions` says what that
    hand made of each goal.
    """

    def __init__(self, node, hand, fingers):
        from control_msgs.action import GripperCommand, ParallelGripperCommand

        self.goals, self.endings, self.rejects = [], [], False
        self.motions = []
        self._hand, self._fingers, self._active = hand, fingers, None
        self._parallel = hand.server == "parallel_gripper_controller"
        self._kind = ParallelGripperCommand if self._parallel else GripperCommand
        self._server = ActionServer(
            node, self._kind, hand.action, self._execute, goal_callback=self._judge
        )

    def update(self):
        if self._active is not None and self._fingers.still:
            arrived = abs(self._fingers.target - self._fingers.position) < 1e-3
            self._end("reached" if arrived else "stalled")

    def destroy(self):
        self._server.destroy()

    def _judge(self, goal):
        self.goals.append(goal.command)
        malformed = self._parallel and len(goal.command.position) != 1
        return GoalResponse.REJECT if self.rejects or malformed else GoalResponse.ACCEPT

    def _end(self, ending):
        active, self._active = self._active, None
        if active is not None:
            active.set_result(ending)

    async def _execute(self, handle):
        position, franka = handle.request.command.position, self._hand.server == "franka"
        target, result = position[0] if self._parallel else position, self._kind.Result()
        motion = franka and franka_motion(target, self._fingers.position, self._hand.open)
        self.motions += [motion] * franka
        if motion == "refuse":
            ending = "out of range"
        elif motion == "nothing":
            ending = "reached"
        else:
            self._end("replaced")
            self._fingers.command(target)
            self._active = Future(executor=self._server._node.executor)
            ending = await self._active
        if ending in ("reached", "stalled"):
            result.reached_goal = ending == "reached"
            result.stalled = ending == "stalled" and not franka
            if self._parallel:
                result.state.position = [self._fingers.position]
            else:
                result.position = self._fingers.position * (2 if franka else 1)
        if result.reached_goal or (result.stalled and self._parallel):
            handle.succeed()
        else:
            handle.abort()
        self.endings.append(ending)
        return result
