"""Gets the URDF that robot_state_publisher latches."""

import time

from std_msgs.msg import String

from vla_ros.errors import ConfigError
from vla_ros.names import ROBOT_DESCRIPTION
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.runtime import latched

# For robot_state_publisher to start, and to be discovered.
_PATIENCE_S = 10.0
_LOOK_PERIOD_S = 0.02


def wait_for_robot_description(node: PollingNode, joint: str) -> str:
    """Wait for one that names `joint`: a gripper's driver may publish its own on the same topic.

    Needs no executor, so a lifecycle transition may call it.
    """
    topic = node.resolve_topic_name(ROBOT_DESCRIPTION)
    texts: list[str] = []
    subscription = node.create_subscription(
        String, topic, lambda m: texts.append(m.data), latched(10)
    )
    deadline = time.monotonic() + _PATIENCE_S
    while not any(joint in text for text in texts) and time.monotonic() < deadline:
        time.sleep(_LOOK_PERIOD_S)
        node.poll(everything=True)
    node.destroy_subscription(subscription)
    if not texts:
        raise ConfigError(
            f"This policy needs the URDF, and none came on {topic} in "
            f"{_PATIENCE_S:g} s. Start robot_state_publisher, or set arm.urdf to a file."
        )
    return max(reversed(texts), key=lambda text: joint in text)
