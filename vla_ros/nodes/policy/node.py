"""policy_node: sensor topics in, action chunks out."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from std_msgs.msg import String
from trajectory_msgs.msg import JointTrajectory

from vla_ros import names
from vla_ros.actions.action_space import needs_urdf
from vla_ros.diagnostics import timing
from vla_ros.errors import CheckpointError, VlaRosError
from vla_ros.inference.policy_loop import PolicyLoop
from vla_ros.messages import standard
from vla_ros.messages.status import HEARTBEAT_PERIOD_NS, Heartbeat, MotionStatus
from vla_ros.messages.trajectory import Trajectory
from vla_ros.nodes.common import diagnostics
from vla_ros.nodes.common.fault_recording import FaultFrames
from vla_ros.nodes.common.heartbeats import Heartbeats
from vla_ros.nodes.common.parameters import read_config
from vla_ros.nodes.common.polling import PollingNode
from vla_ros.nodes.common.robot_description import wait_for_robot_description
from vla_ros.nodes.common.runtime import Stopped, clock_of, every
from vla_ros.nodes.common.subscriptions import Filters
from vla_ros.nodes.common.synchronizer import Synchronizer
from vla_ros.nodes.policy.inference_thread import InferenceThread
from vla_ros.nodes.policy.preview import Preview
from vla_ros.policies import Policy
from vla_ros.policies.loading import load_for_robot
from vla_ros.timeline import Timeline

# While a checkpoint loads, inputs and heartbeats are served this often: well within a heartbeat.
_SERVING_PERIOD_S = 0.02
LOADER_THREAD = "checkpoint loader"


class PolicyNode(LifecycleNode, PollingNode):
    """`configure` loads, checks and warms the model, and `activate` starts inferring.

    `deactivate` frees the GPU, and the next `activate` retakes it. `cleanup` drops the model.
    The wait for a checkpoint swap ends once `stopped` is true.
    """

    def __init__(self, filters: Filters | None = None, stopped: Stopped = lambda: False) -> None:
        super().__init__("policy_node", automatically_declare_parameters_from_overrides=True)
        self.config = read_config(self, {"checkpoint": self._swap_checkpoint})
        self.failure = ""
        self._filters = filters
        self._stopped = stopped
        self._now_ns = clock_of(self)
        self._instruction: str | None = None
        self._policy: Policy | None = None
        self._active: tuple[Synchronizer, InferenceThread] | None = None
        self._while_active = ExitStack()
        self.fault_frames = FaultFrames(self, self.config)

        self._chunks = self.create_publisher(JointTrajectory, names.ACTION_CHUNK, 10)
        self._heartbeats = Heartbeats(self, names.HEARTBEAT)
        self._diagnostics = diagnostics.Diagnostics(self)
        self.create_subscription(String, names.INSTRUCTION, self._on_instruction, 10)
        self.create_subscription(String, names.MOTION_STATUS, self._on_status, 10)
        every(self, HEARTBEAT_PERIOD_NS / 1e9, self._beat)
        every(self, diagnostics.PERIOD_S, self._report)

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._load)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._activate)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._release)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._unload)

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self.on_cleanup(state)

    def stop_inferring(self) -> None:
        self._active = None
        self._beat()
        self._while_active.close()

    def _attempt(self, step: Callable[[], None]) -> TransitionCallbackReturn:
        # rclpy would swallow an exception here without a word.
        try:
            step()
        except Exception as error:
            self.failure = str(error) if isinstance(error, VlaRosError) else repr(error)
            self.get_logger().error(self.failure)
            self.stop_inferring()
            return TransitionCallbackReturn.FAILURE
        self.failure = ""
        return TransitionCallbackReturn.SUCCESS

    def _load(self) -> None:
        config = self.config
        self.get_logger().info(f"Loading the {config.policy} policy '{config.checkpoint}'")
        with self._diagnostics.warming("loading the model, and running it for the first time"):
            self._policy = load_for_robot(config)
        standard.prepare()
        self.get_logger().info("The model is warm")

    def _activate(self) -> None:
        assert self._policy is not None
        try:
            self._start_inferring(self._policy)
        except Exception:
            self._release()  # the node stays inactive, and an inactive one holds no GPU
            raise

    def _start_inferring(self, policy: Policy) -> None:
        timeline = Timeline(policy.contract, self.config)
        loop = PolicyLoop(policy, timeline, self.config, self._urdf(policy))
        with self._diagnostics.warming("taking the model back to its device"):
            policy.resume()
        if self._instruction is not None:
            timeline.instruction = self._instruction
        preview = Preview(self, self.config, policy)
        self._while_active.callback(preview.close)
        inference = InferenceThread(loop, self._now_ns, self._publish, preview.offer)
        self._while_active.callback(inference.close)
        tap = self.fault_frames.tap
        synchronizer = Synchronizer(
            self, timeline, self.config, inference.offer, self._filters, tap, inference.expect
        )
        self._while_active.callback(synchronizer.close)
        self._active = (synchronizer, inference)

    def _release(self) -> None:
        self.stop_inferring()
        if self._policy is not None:
            self._policy.release()

    def _unload(self) -> None:
        self.stop_inferring()
        policy, self._policy = self._policy, None
        if policy is not None:
            policy.close()

    def _urdf(self, policy: Policy) -> str | None:
        if all(arm.urdf for arm in self.config.arms) or not needs_urdf(policy.contract):
            return None
        arm = next(arm for arm in self.config.arms if not arm.urdf)
        return wait_for_robot_description(self, arm.joints[0])

    def _swap_checkpoint(self, checkpoint: str) -> None:
        if self._policy is not None:
            if error := self._update_while_serving(self._policy, checkpoint):
                self.get_logger().error(f"The old weights go on serving: {error}")
                raise CheckpointError(f"{error} The old weights go on serving.") from error
            self.get_logger().info(f"Now serving '{checkpoint}'")
        self.config = self.config.model_copy(update={"checkpoint": checkpoint})

    def _update_while_serving(self, policy: Policy, checkpoint: str) -> Exception | None:
        """Load on another thread and wait for it, so that the reply is the truth.

        The executor is blocked meanwhile, so its subscriptions and timers are served from here.
        """
        errors: list[Exception] = []

        def update() -> None:
            try:
                policy.update_from(checkpoint)
            except Exception as error:
                errors.append(error)

        loader = threading.Thread(target=update, name=LOADER_THREAD, daemon=True)
        loader.start()
        next_report_s = 0.0
        while loader.is_alive():
            if self._stopped():
                raise CheckpointError(f"The node was stopped while it loaded '{checkpoint}'.")
            self.poll(everything=True)
            self._beat()
            if time.monotonic() >= next_report_s:
                next_report_s = time.monotonic() + diagnostics.PERIOD_S
                self._report()
            loader.join(_SERVING_PERIOD_S)
        return errors.pop() if errors else None

    def _publish(self, chunk: Trajectory) -> None:
        self._chunks.publish(standard.joint_trajectory(names.ACTION_CHUNK, 0, chunk).data)

    def _on_instruction(self, message: String) -> None:
        self._instruction = message.data
        if self._active:
            self._active[0].timeline.instruction = message.data

    def _on_status(self, message: String) -> None:
        status = MotionStatus.model_validate_json(message.data)
        if self._instruction is None and status.instruction is not None:
            self._on_instruction(String(data=status.instruction))
        if self._active:
            self._active[1].on_status(status)

    def _heartbeat(self) -> Heartbeat:
        if not self._active:
            return Heartbeat(problem=self.failure or "policy_node is not active")
        synchronizer, inference = self._active
        synchronizer.advance()
        return inference.heartbeat()

    def _beat(self) -> None:
        self._heartbeats.send(self._heartbeat())

    def _report(self) -> None:
        problem = self._heartbeat().problem
        if not self._active:
            self._diagnostics.publish(problem, {}, [], fault=bool(self.failure))
            return
        timeline, inference = self._active[0].timeline, self._active[1]
        contract, figures = timeline.contract, inference.figures()
        figures["decisions"] = timeline.decisions
        figures["decisions_refused"] = timeline.refusals.total()
        figures["horizon_ms"] = 1e3 * timing.horizon_s(contract)
        latency_s, model_s = (figures.get(key, 0) / 1e3 for key in ("latency_ms", "model_ms"))
        slow = timing.model_pace(latency_s, model_s, contract, self.config)
        streams = timeline.reports(self._now_ns())
        warnings = timing.camera_warnings(streams, contract, self.config)
        problem = problem or str(slow or "")
        self._diagnostics.publish(problem, figures, streams, bool(inference.failure), warnings)
