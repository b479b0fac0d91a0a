"""One subscriber of inputs.py. Prints its share of a core, and of the frames and force it used."""

import json
import sys
import time

if sys.argv[1] == "wheels":
    sys.modules["message_filters"] = None  # as where it is not installed

import numpy as np
import rclpy
from geometry_msgs.msg import WrenchStamped
from input_load import CAMERAS, CONFIG, FORCE, JOINTS, MS, NAMES, RATE_HZ, force_at
from rclpy.node import Node
from sensor_msgs.msg import Image, JointState

from vla_ros.contract import Action, Camera, Contract, Force
from vla_ros.messages.inputs import nanoseconds
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import ros_context, spin
from vla_ros.nodes.common.synchronizer import Synchronizer
from vla_ros.timeline import Timeline

WARM_UP_S = 3


def usual_node(node, used):
    import message_filters

    def on_set(scene, wrist, joints, wrench):
        for image in (scene, wrist):
            np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, 3)
        used.append((nanoseconds(scene.header.stamp), [(wrench.wrench.force.x,)]))

    topics = [*((Image, topic) for topic in CAMERAS), (JointState, JOINTS), (WrenchStamped, FORCE)]
    inputs = [message_filters.Subscriber(node, *topic, qos_profile=10) for topic in topics]
    message_filters.ApproximateTimeSynchronizer(inputs, 10, 0.02).registerCallback(on_set)


def our_node(node, used):
    def on_snapshot(snapshot):
        snapshot.observation()
        used.append((snapshot.stamp_ns, snapshot.windows["force"][-1].samples))

    contract = Contract(
        cameras=[Camera(name=name, width=640, height=480) for name in ("scene", "wrist")],
        state_joints=NAMES,
        frame_period_ns=round(1e9 / RATE_HZ),
        force=Force(),
        action=Action(space="joint_absolute", joints=NAMES[:6], chunk_length=1),
    )
    timeline = Timeline(contract, CONFIG, every_frame=True)
    synchronizer = Synchronizer(node, timeline, CONFIG, on_snapshot)
    node.create_timer(0.05, synchronizer.advance)  # as policy_node's heartbeat does


def main():
    kind, seconds = sys.argv[1], int(sys.argv[2])
    node, used, marks = (Node if kind == "usual" else PollingNode)("subscriber"), [], []
    (usual_node if kind == "usual" else our_node)(node, used)

    def mark():
        if all(map(node.count_publishers, (*CAMERAS, JOINTS, FORCE))):  # discovery takes seconds
            marks.append((time.time_ns(), time.process_time()))

    node.create_timer(1.0, mark)
    executor = "auto" if kind in ("filters", "wheels") else "default"
    spin(node, executor, lambda: len(marks) > WARM_UP_S + seconds)

    (start_ns, start_cpu), (end_ns, end_cpu) = marks[WARM_UP_S - 1], marks[-2]
    first_ms = start_ns // MS
    wanted = range(first_ms, first_ms + 1000 * seconds)
    frames = {stamp_ns for stamp_ns, _ in used if stamp_ns // MS in wanted}
    samples = {wrench[0] for _, window in used for wrench in window}
    figures = {
        "cpu": (end_cpu - start_cpu) * 1e9 / (end_ns - start_ns),
        "paired": len(frames) / (RATE_HZ * seconds),
        "force": len(samples.intersection(map(force_at, wanted))) / len(wanted),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    if sys.argv[1] == "usual":
        rclpy.init()
        main()
    else:
        with ros_context([]):
            main()
