"""Records the real admittance controller on the cell, pressing on the panel and sliding along it.

    cd test && python -m real_controller.admittance_trace sim/controller_traces/admittance.npz

The manager goes by a clock that waits for each cycle, so none is missed on a busy machine.
"""

import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import rclpy
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from trajectory_msgs.msg import JointTrajectory

from vla_ros.config import load_config
from vla_ros.launching.isolation import claim_domain, isolate_this_process
from vla_ros.launching.ros2_control import simulated_manager
from vla_ros.messages import standard
from vla_ros.messages.trajectory import Trajectory
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.sim.controller import SimController
from vla_ros.sim.cell import ARM_JOINTS, STEP_NS
from vla_ros.sim.robot import ADMITTANCE_STATUS, ARM_COMMAND, Robot
from vla_ros.sim.scene import evaluation_scene

YIELDS = {"arm.admittance_topic": ADMITTANCE_STATUS}
# From 5 mm above the panel: 15 mm into it, 4 cm along it, and off it.
WAY_M = np.array([[0, 0, -0.02], [0.01, 0.04, -0.02], [0.01, 0.04, 0.01]])
DUE_NS = np.array([500_000_000, 1_200_000_000, 1_600_000_000])
CYCLES = 1000
_PATIENCE_S = 0.5


def record():
    """Return the `reference`, `wrench` and `offset` of each cycle, each (cycles, 6)."""
    scene = evaluation_scene(0, 0, task="wipe")
    start_m = np.array([*scene.props[0], scene.panel_height_m + 0.017])
    robot = Robot(replace(scene, tool_m=start_m), 1_000_000_000)
    with ExitStack() as stack:
        manager = simulated_manager({**YIELDS, "use_sim_time": True}, "/", "error")
        process = stack.enter_context(subprocess.Popen(manager.command()))
        stack.callback(process.kill)  # it would wait for the clock
        context, options = rclpy.Context(), SignalHandlerOptions.NO
        rclpy.init(args=[], context=context, signal_handler_options=options)
        stack.callback(rclpy.shutdown, context=context)
        node = PollingNode("cell", context=context)
        stack.callback(node.destroy_node)
        executor = rclpy.executors.SingleThreadedExecutor(context=context)
        executor.add_node(node)
        clock = node.create_publisher(Clock, "/clock", 1)
        commands = node.create_publisher(JointTrajectory, ARM_COMMAND, 1)
        arm = load_config(overrides=YIELDS).arm
        real = SimController(node, robot, arm, lambda: robot.now_ns, print)

        def run_cycle():
            message, before = Clock(), real._admittance.offset
            message.clock.sec, message.clock.nanosec = divmod(robot.now_ns + STEP_NS, 10**9)
            time.sleep(0.003)  # for the wrench to arrive
            clock.publish(message)
            end_s = time.monotonic() + _PATIENCE_S * real.active
            while time.monotonic() < end_s and (
                real._admittance.offset is before or real._cycles[-1].stamp_ns <= robot.now_ns
            ):
                time.sleep(0.0005)
                node.poll()

        while not real.active:
            run_cycle()
            robot.skip_to(robot.now_ns + STEP_NS)
            executor.spin_once(timeout_sec=0)
            node.poll()
            real.go_on_starting()
        time.sleep(1)  # for discovery
        start = robot.cell.positions[:6]
        way = np.array([robot.cell.joints_for(start_m + shift, start) for shift in WAY_M])
        move = Trajectory(0, ARM_JOINTS, DUE_NS, way, 0 * way, 0 * way)
        commands.publish(standard.joint_trajectory("", 0, move).data)
        rows = []
        for _ in range(CYCLES):
            wrench = robot.contact
            run_cycle()
            real.tick()
            rows.append((real._target, wrench, real._admittance.offset))
    return dict(zip(("reference", "wrench", "offset"), np.swapaxes(rows, 0, 1), strict=True))


if __name__ == "__main__":
    isolate_this_process(claim_domain())
    np.savez_compressed(sys.argv[1], **{k: v.astype(np.float32) for k, v in record().items()})
