"""The synchroniser over real DDS, without message_filters."""

import time

import numpy as np
import pytest
from sensor_msgs.msg import Image
from std_msgs.msg import Empty

from vla_ros.contract import Camera
from vla_ros.messages import standard
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import make_executor, ros_context
from vla_ros.nodes.common.synchronizer import Synchronizer
from vla_ros.timeline import Timeline

from support.streams import make_config, make_contract

pytestmark = pytest.mark.live


@pytest.mark.parametrize("executor_kind", ["auto", "default"])
def test_images_that_were_waiting_when_it_closed_are_dropped(executor_kind):
    """As when policy_node is deactivated: the executor has already queued their callbacks."""
    config = make_config()
    contract = make_contract(cameras=[Camera(name="lead", width=8, height=4)], force=None)
    timeline, pixels, closed = Timeline(contract, config), np.zeros((4, 8, 3), np.uint8), []
    with ros_context([]):
        node = PollingNode("closing")
        executor = make_executor(executor_kind)
        synchronizer = Synchronizer(node, timeline, config, id)
        node.create_subscription(Empty, "/close", lambda _: closed.append(synchronizer.close()), 1)
        close = node.create_publisher(Empty, "/close", 1)
        images = node.create_publisher(Image, "/lead", 10)
        executor.add_node(node)
        while not images.get_subscription_count():
            executor.spin_once(timeout_sec=0.05)
        for _ in range(3):
            executor.spin_once(timeout_sec=0.05)

        close.publish(Empty())
        time.sleep(0.05)
        for _ in range(5):
            images.publish(standard.rgb_image("", time.time_ns(), "", pixels).data)
        time.sleep(0.3)  # so that the timer which looks for publishers is due as well
        for _ in range(10):
            executor.spin_once(timeout_sec=0.01)

        assert closed
        assert not timeline.has_frames
        assert [each.topic for each in node.subscriptions] == ["/close"]
        executor.remove_node(node)
        node.destroy_node()
