"""What the policy, the planner and motion tell each other."""

from typing import Literal

from pydantic import Field

from vla_ros.contract import Mode
from vla_ros.schema import Schema
from vla_ros.timeline.force import Wrench

# 20 Hz, so that five in a row must be missed before the default timeout holds the arm.
HEARTBEAT_PERIOD_NS = 50_000_000

State = Literal["idle", "running", "holding", "stopping", "fault"]


def offset_topic(force_name: str) -> str:
    """Return the topic on which a force sensor's tare is published and recorded.

    Each sensor has its own, because a latched topic keeps only its last message.

    Args:
        force_name: An `ArmSetup.force_name`. The first arm's gives vla/force_offset.
    """
    return f"vla/{force_name}_offset"


class Heartbeat(Schema):
    """policy_node is alive. planner_node has one too, which tells only the last two.

    Attributes:
        problem: Why it cannot give chunks, if it cannot.
        sender: Differs between two nodes.
        suspended: Its terminal's job is suspended, or has just been.
    """

    problem: str = ""
    instruction: str | None = None
    mode: Mode = "asynchronous"
    offsets: bool = False  # whether its actions count from the measured state
    sender: str = ""
    suspended: bool = False


class PlanDetails(Schema):
    """One answer of the planner's. Other programs read it too (docs/reference/topics.md)."""

    version: Literal[1] = 1
    stamp_ns: int
    text: str
    decision: dict[str, str]
    probability: float = Field(ge=0, le=1)
    values: dict[str, str] = Field(default_factory=dict)


class MotionStatus(Schema):
    """The motion side's state.

    Attributes:
        reason: Why it holds or has a fault; when idle, why it could not start.
        since_ns: When the state or the instruction last changed.
        fresh_after_ns: Chunks observed before this are dropped.
        busy: In synchronous mode, whether a chunk is still being executed.
        tares: The offset of each force sensor that has been tared, by `ArmSetup.force_name`.
            The policy's force features share them.
        instruction: The last one published, for a policy_node that has restarted since.
        speed: The pace at which the planner wants chunks played, when it lets the arm move.
        decision: The planner's, while one stands.
        sender: Differs between two motion_nodes.
    """

    state: State
    reason: str = ""
    since_ns: int = 0
    fresh_after_ns: int = 0
    busy: bool = False
    tares: dict[str, Wrench] = Field(default_factory=dict)
    instruction: str | None = None
    speed: float = 1.0
    decision: dict[str, str] = Field(default_factory=dict)
    sender: str = ""

    def __str__(self) -> str:
        return f"{self.state}: {self.reason}" if self.reason else self.state
