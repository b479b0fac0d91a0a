"""The synchroniser with ROS's own message_filters and cv_bridge."""

import os

import cv2
import numpy as np
import pytest
from sensor_msgs.msg import CompressedImage, Image, JointState

from vla_ros.contract import Camera
from vla_ros.messages import standard
from vla_ros.messages.images import decode_image
from vla_ros.nodes.common.synchronizer import Synchronizer, _cv_bridge_decoder
from vla_ros.timeline import Timeline

from support.probe import probing
from support.streams import make_config, make_contract

pytestmark = pytest.mark.live

message_filters = pytest.importorskip(
    "message_filters", reason="the wheels have no message_filters"
)
PIXELS = np.random.default_rng(0).integers(0, 256, (4, 8, 3), dtype=np.uint8)


def first_observation(filters=None, **overrides):
    config = make_config(**overrides)
    contract = make_contract(cameras=[Camera(name="lead", width=8, height=4)], force=None)
    with probing(int(os.environ["ROS_DOMAIN_ID"])) as probe:
        node, heard = probe.node, []
        synchronizer = Synchronizer(node, Timeline(contract, config), config, id, filters)
        assert isinstance(synchronizer, message_filters.SimpleFilter)
        synchronizer.registerCallback(heard.append)
        images = node.create_publisher(Image, "/lead", 10)
        joints = node.create_publisher(JointState, "/joints", 10)

        def publish():
            now_ns = node.get_clock().now().nanoseconds
            images.publish(standard.rgb_image("", now_ns, "", PIXELS).data)
            joints.publish(standard.joint_state("", now_ns, ["a", "b"], [1, 2]).data)

        node.create_timer(0.04, publish)
        probe.wait_for(lambda: heard)
        return heard[0].observation()


def test_a_users_filter_gets_message_objects_before_the_synchroniser():
    class Doubler(message_filters.SimpleFilter):
        def __init__(self, source):
            super().__init__()
            source.registerCallback(self.add)

        def add(self, message):
            message.position = [2 * value for value in message.position]
            self.signalMessage(message)

    observation = first_observation({"/joints": Doubler})
    assert observation.state[-1].tolist() == [2, 4]
    np.testing.assert_array_equal(observation.images["lead"][-1], PIXELS)


def test_cv_bridge_can_be_the_decoder():
    pytest.importorskip("cv_bridge", reason="the wheels have no cv_bridge")
    observation = first_observation(image_decoder="cv_bridge")
    np.testing.assert_array_equal(observation.images["lead"][-1], PIXELS)


def test_cv_bridge_and_the_built_in_decoder_give_the_same_pixels():
    pytest.importorskip("cv_bridge", reason="the wheels have no cv_bridge")
    decode, data = _cv_bridge_decoder(), np.random.default_rng(1).bytes(4 * 48)
    encodings = ("bgr8", "rgba8", "bgr16", "mono8", "mono16", "bayer_rggb8", "yuv422")
    messages = [Image(height=4, width=8, step=48, encoding=each, data=data) for each in encodings]
    for pixels in (PIXELS, PIXELS[..., 0]):
        file = cv2.imencode(".png", pixels)[1].tobytes()
        messages.append(CompressedImage(format="png", data=file))
    for message in messages:
        np.testing.assert_array_equal(decode(message), decode_image(message))
