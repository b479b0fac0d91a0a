"""The topics and services that the nodes share, relative to their namespace."""

INSTRUCTION = "vla/instruction"
ACTION_CHUNK = "vla/action_chunk"
STATE = "vla/state"
PLAN = "vla/plan"
PLAN_DETAILS = "vla/plan_details"
HALT = "vla/halt"
COMMANDED_TRAJECTORY = "vla/commanded_trajectory"
FORCE_OFFSET = "vla/force_offset"
OUTCOME = "vla/outcome"
START = "vla/start"
STOP = "vla/stop"
RESET = "vla/reset"
TARE = "vla/tare"
HOME = "vla/home"
BACK_OFF = "vla/back_off"
PREVIEW = "vla/preview"
PREDICTED_PATH = "vla/predicted_path"
SECOND_PREDICTED_PATH = "vla/second_predicted_path"
MARKERS = "vla/markers"
# robot_state_publisher's URDF.
ROBOT_DESCRIPTION = "robot_description"
# These two are the same in every namespace.
DIAGNOSTICS = "/diagnostics"
CLOCK = "/clock"

# JSON between our own nodes; not for other programs to rely on.
HEARTBEAT = "vla/internal/heartbeat"
PLANNER_HEARTBEAT = "vla/internal/planner_heartbeat"
MOTION_STATUS = "vla/internal/motion_status"
EPISODE = "vla/internal/episode"
FAULT_BAG = "vla/internal/fault_bag"


def absolute(topic: str, namespace: str = "/") -> str:
    """Return a topic's full name, by ROS's rule: only a relative name gets the namespace.

    Args:
        topic: Such as `vla/state` or `/joint_states`.
        namespace: Such as `/`, `left` or `/left`.
    """
    if topic.startswith("/"):
        return topic
    return "/" + "/".join(filter(None, (namespace.strip("/"), topic)))
