from contextlib import suppress

import numpy as np
import pytest
from geometry_msgs.msg import WrenchStamped
from hypothesis import given
from hypothesis import strategies as st
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from vla_ros.errors import MessageError
from vla_ros.messages import cdr, standard
from vla_ros.messages.definitions import typestore
from vla_ros.messages.inputs import nanoseconds, timeline_inputs
from vla_ros.messages.trajectory import Trajectory

from support.streams import T0, make_timeline

words = st.text("abcdefgh_1é", max_size=12)
numbers = st.floats(-1e6, 1e6)
stamps = st.integers(0, 2 * 10**18)


def serialisations(message, kind):
    """Return a message as rosbags writes it in both byte orders, and as rclpy does."""
    swapped = typestore().serialize_cdr(message.deserialise(), message.type, little_endian=False)
    return [
        message.data,
        bytes(swapped),
        serialize_message(deserialize_message(message.data, kind)),
    ]


@given(st.lists(st.tuples(stamps, words, st.dictionaries(words, numbers, max_size=9)), max_size=4))
def test_joint_states_read_as_rclpy_wrote_them(samples):
    read = cdr.JointStateReader()
    for stamp_ns, frame_id, joints in samples * 2:
        written = standard.joint_state("", stamp_ns, list(joints), list(joints.values()))
        framed = deserialize_message(written.data, JointState)
        framed.header.frame_id, framed.effort = frame_id, [1.0]
        for data in (serialize_message(framed), *serialisations(written, JointState)):
            assert read(data) == (stamp_ns, tuple(joints), tuple(joints.values()))


@given(stamps, words, st.tuples(*[numbers] * 6))
def test_wrenches_read_as_rclpy_wrote_them(stamp_ns, frame_id, values):
    written = standard.wrench("", stamp_ns, frame_id, values)
    message = deserialize_message(written.data, WrenchStamped)
    assert (message.wrench.force.x, message.wrench.torque.z) == (values[0], values[5])
    for data in serialisations(written, WrenchStamped):
        assert cdr.read_wrench(data) == (stamp_ns, values)


@given(st.binary(max_size=80), st.integers(0, 90))
def test_damaged_bytes_raise_only_message_errors(noise, keep):
    whole = standard.joint_state("", T0, ["a", "b"], [1, 2]).data
    for read in (
        cdr.JointStateReader(),
        cdr.read_wrench,
        cdr.read_trajectory,
        cdr.read_image,
        cdr.read_compressed_image,
    ):
        with suppress(MessageError):
            assert isinstance(read(whole[:keep] + noise)[0], int)


@pytest.mark.parametrize("form", ["bytes", "rclpy", "rosbags"])
def test_each_form_of_a_message_feeds_the_timeline_alike(form):
    timeline = make_timeline()
    inputs = timeline_inputs(timeline)
    for message, kind in (
        (standard.joint_state("/joints", T0, ["b", "a"], [2, 1]), JointState),
        (standard.joint_state("/joints", T0 + 1, ["b", "a"], []), JointState),
        (standard.joint_state("/joints", T0 + 2, ["b", "a"], [9]), JointState),
        (standard.wrench("/force", T0, "tool", (1, 2, 3, 4, 5, 6)), WrenchStamped),
    ):
        forms = {
            "bytes": message.data,
            "rclpy": deserialize_message(message.data, kind),
            "rosbags": message.deserialise(),
        }
        inputs[message.topic][message.type](forms[form], T0 + 2)
    assert timeline.joints.at(T0, 0) == [1, 2]
    assert timeline.forces["force"].values == [(1, 2, 3, 4, 5, 6)]
    assert "2 joint names but 1 positions" in timeline.joints.problem(T0 + 10**9)


@given(stamps, st.lists(words, max_size=8), st.integers(0, 5), st.integers(1, 3))
def test_a_trajectory_is_written_and_read_as_rosbags_and_ros_expect(stamp, names, count, orders):
    values = np.random.default_rng(0).normal(size=(len(names), count, orders)).T
    times_ns = np.arange(count) * 700_000_001
    message = standard.joint_trajectory("", 0, Trajectory(stamp, tuple(names), times_ns, *values))
    assert message.data == typestore().serialize_cdr(message.deserialise(), message.type)
    points = list(zip(times_ns.tolist(), map(tuple, values[0]), strict=True))
    for data in serialisations(message, JointTrajectory):
        assert cdr.read_trajectory(data) == (stamp, tuple(names), points)
    read = deserialize_message(message.data, JointTrajectory)
    assert (nanoseconds(read.header.stamp), read.joint_names) == (stamp, names)
    assert [nanoseconds(point.time_from_start) for point in read.points] == times_ns.tolist()
    for index, point in enumerate(read.points):
        fields = [point.positions, point.velocities, point.accelerations, point.effort]
        assert list(map(list, fields)) == values[:, index].tolist() + [[]] * (4 - orders)
