"""Time from an excessive force sample to the braking command, beside a bare rclpy relay.

    python benchmarks/stop_latency.py [--stops 100]

motion_node runs as a process of its own, with ur5e_sim's limits and workspace. This process is the
driver, with force at 1 kHz and joints at 500 Hz, and sends the chunks. Before each stop of the
moving arm, the relay answers a sample of the same stream. A time runs from just before the sample
is published until DDS has the answer here. The stops follow each other so closely that a fault bag
is nearly always being written. The busy model has the threads that policy_node is launched with.
Exits with 1 if a median is over 2 ms above the relay's. A last case, for information, gives the
model a thread on every core.
"""

import argparse
import os
import random
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from geometry_msgs.msg import WrenchStamped
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray, String
from std_srvs.srv import Trigger
from stop_latency_peers import MARK, RELAYED
from trajectory_msgs.msg import JointTrajectory

from vla_ros import names
from vla_ros.config import load_config
from vla_ros.launching.description import describe
from vla_ros.launching.isolation import isolate_this_process
from vla_ros.launching.processes import running
from vla_ros.messages import standard
from vla_ros.messages.status import Heartbeat
from vla_ros.messages.trajectory import Trajectory
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import ros_context
from vla_ros.sim.controller import TrajectoryController
from vla_ros.sim.robot import ARM_COMMAND, FORCE, GRIPPER_COMMAND, JOINT_STATES

MS = 1_000_000
ALLOWED_MS = 2.0
PATIENCE_MS = 60_000
ARM = load_config("ur5e_sim").arm
SWEEP = np.array([0.6, -0.15, -0.15, 0.3, 0.3, 0.6])  # from home, inside the workspace


class Driver(PollingNode):
    """Never spun: `tick` does one millisecond's work, and reads what has come."""

    def __init__(self):
        super().__init__("driver", start_parameter_services=False)
        self.position, self.speed, self.goal = np.array(ARM.home), 0.0, None
        self.state, self.state_ns, self.commands, self.relayed = "", 0, [], []
        self._controller = TrajectoryController(ARM.joints, self.position, 2 * MS)
        self._ms, self._position_ns = time.time_ns() // MS, 0
        self._wrenches = self.create_publisher(WrenchStamped, FORCE, 100)
        self._joints = self.create_publisher(JointState, JOINT_STATES, 100)
        self._beats = self.create_publisher(String, names.HEARTBEAT, 10)
        self._chunks = self.create_publisher(JointTrajectory, names.ACTION_CHUNK, 10)
        self.create_subscription(Float64MultiArray, GRIPPER_COMMAND, print, 1)  # or no start
        self._triggers = {n: self.create_client(Trigger, n) for n in (names.START, names.RESET)}
        self._commands, self._relayed, self._states = (
            self.create_subscription(kind, topic, print, 100)
            for kind, topic in (
                (JointTrajectory, ARM_COMMAND),
                (JointTrajectory, RELAYED),
                (String, names.STATE),
            )
        )

    def tick(self, force_n=0.0, torque_nm=0.0):
        """Return when the force sample was published."""
        # As a driver does, it leaves out the cycles that it has missed.
        before, self._ms = self._ms, max(self._ms + 1, time.time_ns() // MS)
        now_ns = self._ms * MS
        time.sleep(max(now_ns - time.time_ns(), 0) / 1e9)
        if self._ms // 2 > before // 2:
            self._control(now_ns)
        if self._ms // 50 > before // 50:
            self._beats.publish(String(data=Heartbeat().model_dump_json()))
        if self._ms // 133 > before // 133 and self.goal is not None:
            self.send_chunk()
        values = [random.gauss(0, 0.5), 0, force_n - 15, 0, 0, torque_nm]
        data = standard.wrench(FORCE, now_ns, "tool0", values).data
        sent_ns = time.time_ns()
        self._wrenches.publish(data)
        return sent_ns

    def send_chunk(self):
        rows = np.linspace(self.position, self.goal, 7)[1:]
        chunk = Trajectory(time.time_ns(), ARM.joints, np.arange(1, 7) * 100 * MS, rows)
        self._chunks.publish(standard.joint_trajectory("", 0, chunk).data)

    def run(self, duration_ms):
        end_ms = self._ms + duration_ms
        while self._ms < end_ms:
            self.tick()

    def run_until(self, done, meanwhile=lambda: None, every_ms=100):
        for waited_ms in range(PATIENCE_MS):
            if done():
                return
            if waited_ms % every_ms == 0:
                meanwhile()
            self.tick()
        sys.exit(f"Gave up waiting. motion_node's state is '{self.state}'.")

    def ask(self, service, state, every_ms=100):
        client = self._triggers[service]

        def call():  # the state is the answer
            client.remove_pending_request(client.call_async(Trigger.Request()))

        self.run_until(lambda: self.state.startswith(state), call, every_ms)

    def _control(self, now_ns):
        for message, info in self.waiting_in(self._states):
            self.state, self.state_ns = message.data, info["source_timestamp"]
        self.relayed += [info["received_timestamp"] for _, info in self.waiting_in(self._relayed)]
        for message, info in self.waiting_in(self._commands):
            self.commands.append((message, info["source_timestamp"], info["received_timestamp"]))
            self._controller.receive(message, now_ns)
        position = self._controller.update(now_ns - 2 * MS, self.position, 0 * SWEEP)
        self.speed = np.abs(position - self.position).max() * 1e9 / (now_ns - self._position_ns)
        self.position, self._position_ns = position, now_ns
        self._joints.publish(standard.joint_state("", now_ns, ARM.joints, position).data)


def time_relay(driver):
    driver.relayed.clear()
    sent_ns = driver.tick(torque_nm=MARK)
    driver.run_until(lambda: driver.relayed)
    return (driver.relayed[0] - sent_ns) / MS


def time_stop(driver):
    """Return the relay's time, motion_node's, and the arm's speed."""
    driver.ask(names.RESET, "idle")
    driver.ask(names.START, "running")
    driver.goal = ARM.home + SWEEP * (driver.position[0] - ARM.home[0] < SWEEP[0] / 2)
    driver.send_chunk()
    driver.run(random.randrange(150, 250))
    relay_ms = time_relay(driver)
    driver.run(random.randrange(20, 60))
    driver.run_until(lambda: driver.state == "running" and driver.speed > 0.3)
    speed, driver.goal = driver.speed, None
    sent_ns = driver.tick(force_n=200.0)
    driver.run_until(lambda: driver.state.startswith("fault: a force"))
    driver.run(250)
    return relay_ms, stop_ms(driver, sent_ns), speed


def stop_ms(driver, sent_ns):
    """Return the time from a force sample to the braking command, once the fault is known."""
    # The fault is announced straight after the first braking command. An earlier command may be a
    # plan that was already under way.
    since = [
        (each, came) for each, left, came in driver.commands if sent_ns < left <= driver.state_ns
    ]
    copies = [came for each, came in since if each == since[-1][0]]
    driver.commands.clear()
    return (copies[0] - sent_ns) / MS if copies else np.inf


def cpu_s(process):
    tasks = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def measure(driver, case, stops):
    relay, motion, speeds = np.transpose([time_stop(driver) for _ in range(stops)])
    (relay_ms, relay_95), (motion_ms, motion_95) = (
        np.percentile(times, [50, 95], method="higher") for times in (relay, motion)
    )
    print(
        f"{case}: {stops} stops from {np.median(speeds):.1f} rad/s\n"
        f"  relay        median {relay_ms:5.2f} ms   p95 {relay_95:5.2f} ms\n"
        f"  motion_node  median {motion_ms:5.2f} ms   p95 {motion_95:5.2f} ms\n"
        f"  above the relay     {motion_ms - relay_ms:5.2f} ms   (at most {ALLOWED_MS:g})",
        flush=True,
    )
    return motion_ms - relay_ms <= ALLOWED_MS


def measure_beside(description, driver, case, stops):
    with running(description) as started:
        model = started["model"]
        driver.run(2000)
        while cpu_s(model) < 4 and model.poll() is None:  # past importing torch
            driver.run(100)
        since_s, used_s = time.monotonic(), cpu_s(model)
        met = measure(driver, case, stops)
        if model.poll() is not None:
            sys.exit("The model process has ended, so it was not busy.")
        cores = (cpu_s(model) - used_s) / (time.monotonic() - since_s)
        print(f"  the model used {cores:.1f} cores")
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stops", type=int, default=100, help="for each case")
    stops = parser.parse_args().stops
    random.seed(0)
    peer = [sys.executable, str(Path(__file__).with_name("stop_latency_peers.py"))]
    with TemporaryDirectory() as folder:
        cell = describe("ur5e_sim", {"motion.fault_dir": folder}, log_level="error")
        nodes = {"motion_node": cell.commands["motion_node"], "relay": [*peer, "relay"]}
        isolate_this_process(cell.isolated_domain)
        with running(replace(cell, commands=nodes)), ros_context([]):
            driver = Driver()
            driver.run_until(lambda: driver.relayed, lambda: driver.tick(torque_nm=MARK))
            driver.ask(names.START, "running")
            met = measure(driver, "No model", stops)
            model = replace(cell, commands={"model": [*peer, "model"]})
            met &= measure_beside(model, driver, "Model busy", stops)
            greedy = {**cell.environment, "OMP_NUM_THREADS": str(len(os.sched_getaffinity(0)))}
            measure_beside(replace(model, environment=greedy), driver, "Model on every core", stops)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
