"""A tiny OpenVLA checkpoint, with random weights, on the simulated arm through the real nodes."""

import errno
import json
import os
import signal
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import rclpy
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.lifecycle import TransitionCallbackReturn
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import String

import vla_ros
from vla_ros import names
from vla_ros.config import load_config
from vla_ros.launching.description import describe
from vla_ros.launching.processes import running
from vla_ros.nodes.common.runtime import latched
from vla_ros.nodes.policy import node as policy_node
from vla_ros.parameter_file import find_config

from support.probe import probing
from support.vectors import Case

pytestmark = pytest.mark.live

LM_HEAD = "language_model.lm_head.weight"


def always_zero(weights):
    """Make every token 31872, which is the middle of each range."""
    if LM_HEAD in weights:
        weights[LM_HEAD].zero_()[31872, 0] = 1
    for name in weights:
        if name.endswith(("embed_tokens.weight", "model.norm.weight")):
            weights[name].fill_(100 if "embed" in name else 1)


def swap_request(folder):
    change = Parameter("checkpoint", value=str(folder)).to_parameter_msg()
    return SetParameters.Request(parameters=[change])


def is_being_read(fifo, held):
    """If so, it stays open for writing until `held` closes, or the reader would see its end."""
    try:
        held.callback(os.close, os.open(fifo, os.O_WRONLY | os.O_NONBLOCK))
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise
        return False
    return True


@pytest.fixture
def configured(vectors):
    """Return a configured node in this process, which nothing spins."""
    checkpoint = Case(vectors, "openvla").checkpoint
    settings = ["policy:=openvla", f"checkpoint:={checkpoint}", "preset:=bridge"]
    rclpy.init(
        args=["--ros-args", *(word for each in settings for word in ("-p", each))],
        signal_handler_options=SignalHandlerOptions.NO,
    )
    try:
        node = policy_node.PolicyNode()
        assert node.trigger_configure() == TransitionCallbackReturn.SUCCESS
        yield node
        node.stop_inferring()
        node.destroy_node()
    finally:
        rclpy.shutdown()


@pytest.mark.parametrize("part", ["PolicyLoop", "Synchronizer"])
def test_a_failed_activate_leaves_the_model_released(configured, monkeypatch, part):
    with monkeypatch.context() as patch:
        patch.setattr(policy_node, part, None)
        assert configured.trigger_activate() == TransitionCallbackReturn.FAILURE
    assert configured._policy._released
    assert configured.trigger_activate() == TransitionCallbackReturn.SUCCESS
    assert not configured._policy._released


@pytest.mark.parametrize("transition", ["trigger_cleanup", "trigger_shutdown"])
def test_cleanup_and_shutdown_drop_the_model_without_a_copy(configured, monkeypatch, transition):
    moves = []
    monkeypatch.setattr(configured._policy, "_move", lambda device: moves.append(device.type))
    assert getattr(configured, transition)() == TransitionCallbackReturn.SUCCESS
    assert moves == ["meta"]
    assert configured._policy is None


def test_during_a_swap_that_hangs_it_reports_and_obeys_a_signal(vectors, tmp_path):
    os.mkfifo(tmp_path / "config.json")  # reading it never ends
    checkpoint = str(Case(vectors, "openvla").checkpoint)
    overrides = {"policy": "openvla", "checkpoint": checkpoint, "preset": "bridge"}
    description = describe("ur5e_sim", overrides)
    alone = replace(description, commands={"policy_node": description.commands["policy_node"]})
    with (
        ExitStack() as held,
        running(alone) as processes,
        probing(description.isolated_domain) as probe,
    ):
        probe.wait_for(lambda: "decisions" in probe.diagnostics.get("policy_node: status", ()))
        client = probe.client("policy_node/set_parameters", SetParameters)
        reply = client.call_async(swap_request(tmp_path))
        probe.wait_for(lambda: is_being_read(tmp_path / "config.json", held))
        for _ in range(2):
            probe.diagnostics.clear()
            probe.wait_for(lambda: "policy_node: status" in probe.diagnostics, 5)
        assert not reply.done()
        processes["policy_node"].send_signal(signal.SIGINT)
        assert processes["policy_node"].wait(5) == 0


def test_it_drives_the_arm_and_survives_swaps_release_and_resume(vectors, tmp_path):
    case = Case(vectors, "openvla")
    still, corrupt = case.copy(tmp_path / "still", always_zero), case.copy(tmp_path / "corrupt")
    # The middle of Bridge's own ranges is 7 mm up a step.
    bounds = {"q01": [-0.03] * 6 + [0], "q99": [0.03] * 6 + [1]}
    (still / "dataset_statistics.json").write_text(json.dumps({"bridge_orig": {"action": bounds}}))
    shard = max(corrupt.glob("*.safetensors"))
    shard.write_bytes(shard.read_bytes()[:-100])
    config = tmp_path / "no_urdf.yaml"
    config.write_text(find_config("ur5e_sim").read_text().replace("urdf: ", "# urdf: "))
    overrides = {
        "policy": "openvla",
        "checkpoint": str(case.checkpoint),
        "preset": "bridge",
        "instruction": "put the carrot on the plate",
        "simulation.episodes": 0,
    }
    description = describe(str(config), overrides)
    with running(description), probing(description.isolated_domain) as probe:
        urdf = probe.node.create_publisher(String, "robot_description", latched())
        urdf.publish(String(data=(Path(vla_ros.__file__).parent / "sim/ur5e.urdf").read_text()))

        def swap(folder):
            request = swap_request(folder)
            return probe.call("policy_node/set_parameters", request, SetParameters).results[0]

        def travel(chunks=3):
            """Return how far the arm's joints go while it is given some more chunks."""
            probe.wait(0.8)
            start, seen = np.array(probe.joints.position), len(probe.chunks)
            probe.wait_for(lambda: len(probe.chunks) >= seen + chunks)
            assert probe.state == "running"
            return np.delete(np.abs(probe.joints.position - start), 1).max()  # without the finger

        def transition(number):
            request = ChangeState.Request(transition=Transition(id=number))
            assert probe.call("policy_node/change_state", request, ChangeState).success

        probe.wait_for(lambda: probe.joints and "sim_node: status" in probe.diagnostics)
        probe.wait_for(lambda: probe.call(names.START).success)
        assert travel() > 0.03

        assert swap(still).successful
        assert travel() < 0.01
        refusal = swap(corrupt)
        assert not refusal.successful
        assert shard.name in refusal.reason
        assert travel() < 0.01
        request = GetParameters.Request(names=["checkpoint"])
        (value,) = probe.call("policy_node/get_parameters", request, GetParameters).values
        assert value.string_value == str(still)
        assert set(probe.states[probe.states.index("running") :]) == {"running"}

        transition(Transition.TRANSITION_DEACTIVATE)
        probe.wait_for_state("holding: policy_node is not active")
        assert swap(case.checkpoint).successful
        transition(Transition.TRANSITION_ACTIVATE)
        probe.wait_for_state("running")
        assert travel() > 0.03

        arm, figures = load_config().arm, probe.diagnostics["sim_node: status"]
        points = [point for command in probe.commands for point in command.points]
        assert figures["rejected"] == 0
        assert np.abs([point.velocities for point in points]).max() <= arm.max_velocity[0]
        assert np.abs([point.accelerations for point in points]).max() <= arm.max_acceleration[0]
