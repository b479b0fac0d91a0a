"""The presets for openpi's servers. Some tests need VLA_ROS_OPENPI_SOURCE to name a checkout."""

import asyncio
import os
import runpy
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpi_client.image_tools import resize_with_pad
from openpi_client.msgpack_numpy import packb, unpackb

from vla_ros.actions.action_space import ActionSpace
from vla_ros.config import load_config
from vla_ros.contract import Action, Camera, Contract
from vla_ros.errors import ConfigError, ServerError
from vla_ros.policies.remote.layouts import OPENPI_PRESETS, letterboxed

from support.peers import CONTRACT, PATIENCE_S, free_port, observed, remote, scripted

pytestmark = pytest.mark.live  # some deadlines are a tenth of a second

# preset: the state's width, the actions' width, the steps used, the published models' horizons
FAMILIES = {
    "droid": (8, 8, 8, (10, 15)),
    "libero": (8, 7, 5, (10, 50)),
    "aloha": (14, 14, 25, (50,)),
}
MODELS = [(preset, horizon) for preset, family in FAMILIES.items() for horizon in family[3]]


def as_openpis_examples_send(preset, observation):
    scene, *wrists = (resize_with_pad(slots[-1], 224, 224) for slots in observation.images.values())
    state, prompt = observation.state[-1], observation.instruction
    if preset == "aloha":
        names = ("cam_high", "cam_left_wrist", "cam_right_wrist")
        images = {n: np.moveaxis(i, 2, 0) for n, i in zip(names, [scene, *wrists], strict=True)}
        return {"images": images, "state": state, "prompt": prompt}
    if preset == "libero":
        parts = {"image": scene, "wrist_image": wrists[0], "state": state}
    else:
        parts = {"exterior_image_1_left": scene, "wrist_image_left": wrists[0]}
        parts |= {"joint_position": state[:7], "gripper_position": state[7:]}
    return {f"observation/{key}": value for key, value in parts.items()} | {"prompt": prompt}


class Model:
    def __init__(self, steps, width):
        self.actions = np.random.default_rng(0).uniform(-1, 1, (steps, width)).astype(np.float32)
        self.requests = []

    def infer(self, request):
        self.requests.append(request)
        if request["prompt"] == "fail":
            raise KeyError("observation/tactile")
        return {"actions": self.actions, "policy_timing": {"infer_ms": np.float32(1)}}


def behind_a_script(model):
    def handle(connection):
        for message in connection:
            connection.send(packb(model.infer(unpackb(message))))

    return scripted(handle)


@contextmanager
def behind_openpis_server(model):
    if not (checkout := os.environ.get("VLA_ROS_OPENPI_SOURCE")):
        pytest.skip("VLA_ROS_OPENPI_SOURCE does not name a checkout of openpi")
    source = runpy.run_path(str(Path(checkout, "src/openpi/serving/websocket_policy_server.py")))
    port, loop = free_port(), asyncio.new_event_loop()
    server = source["WebsocketPolicyServer"](model, "127.0.0.1", port, {"reset_pose": [0, -1.5]})
    task = loop.create_task(server.run())

    def run():
        with suppress(asyncio.CancelledError):
            loop.run_until_complete(task)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield f"ws://127.0.0.1:{port}"
    finally:
        loop.call_soon_threadsafe(task.cancel)
        thread.join(PATIENCE_S)
        loop.close()


@pytest.mark.parametrize("behind", [behind_a_script, behind_openpis_server])
@pytest.mark.parametrize(("preset", "horizon"), MODELS)
def test_a_preset_asks_as_openpis_example_does_and_takes_the_same_steps(behind, preset, horizon):
    state_width, width, steps, _ = FAMILIES[preset]
    model = Model(horizon, width)
    with behind(model) as address, remote(address, preset) as policy:
        policy.warm_up()
        observation = observed(policy.contract, size=(180, 320), width=state_width)
        actions = policy.predict(observation)
    np.testing.assert_array_equal(actions, model.actions[:steps].astype(float), strict=True)
    assert len(model.requests) == 2
    np.testing.assert_equal(model.requests[1], as_openpis_examples_send(preset, observation))


def test_an_error_in_openpis_server_is_named_and_the_next_call_works():
    with behind_openpis_server(Model(10, 7)) as address, remote(address, "libero") as policy:
        observation = observed(policy.contract)
        failing = replace(observation, instruction="fail")
        with pytest.raises(ServerError, match="reports: KeyError: 'observation/tactile'"):
            policy.predict(failing)
        assert policy.predict(observation).shape == (5, 7)


@given(st.integers(8, 700), st.integers(8, 700))
def test_images_are_padded_exactly_as_openpi_pads_them(height, width):
    image = np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)
    assert np.array_equal(letterboxed(image), resize_with_pad(image, 224, 224))


def test_droids_full_speed_is_what_its_soft_controller_reaches_and_one_closes():
    config, model = load_config("fr3"), Model(15, 8)
    model.actions[:] = [4, 0.5, 0, 0, 0, 0, 0, 0.9]
    with behind_a_script(model) as address, remote(address, "droid") as policy:
        policy.contract = config.bind(policy.contract)
        space, observation = ActionSpace(policy.contract, config), observed(policy.contract)
        observation.state[:, -1] = config.gripper.open
        chunk = space.to_chunk(policy.predict(space.observe(observation)), observation)
    assert model.requests[0]["observation/gripper_position"] == [0]
    moved = chunk.positions - observation.state[-1]
    np.testing.assert_allclose(15 * moved[:2, :3], [[0.7, 0.35, 0], [1.4, 0.7, 0]], atol=1e-6)
    np.testing.assert_allclose(chunk.positions[:, -1], config.gripper.closed, atol=1e-12)


def test_a_droid_model_that_gives_positions_is_not_taken_to_give_velocities():
    config, model = load_config("fr3"), Model(15, 8)
    model.actions[:] = np.add([*config.arm.home, 0], 0.05)
    with behind_a_script(model) as address, remote(address, "droid") as policy:
        observation = observed(config.bind(policy.contract))
        observation.state[:, :7] = config.arm.home
        with pytest.raises(ServerError, match=r"are joint positions.*joint_absolute"):
            policy.predict(observation)


def test_a_preset_for_another_arm_is_refused_before_anything_is_sent():
    model = Model(15, 8)
    with behind_a_script(model) as address, remote(address, "droid") as policy:
        policy.contract = load_config("ur5e").bind(policy.contract)
        with pytest.raises(ConfigError, match=r"a state of 8 values .* has 7"):
            policy.warm_up()
    assert not model.requests


def test_the_option_chunk_takes_more_steps_if_the_server_has_them():
    observation = observed(OPENPI_PRESETS["libero"].contract)
    with behind_a_script(Model(10, 7)) as address:
        with remote(address, "libero", chunk="10") as policy:
            assert len(policy.predict(observation)) == policy.contract.action.chunk_length == 10
        with (
            remote(address, "libero", chunk=11) as policy,
            pytest.raises(ServerError, match=r"10 steps, .* Lower the option chunk"),
        ):
            policy.predict(observation)


def test_a_fine_tuned_config_takes_a_contract_file_and_its_own_keys(tmp_path):
    cameras = (Camera(name="top"), Camera(name="hand", width=32, height=24))
    action = Action(space="joint_absolute", chunk_length=4)
    Contract(cameras=cameras, frame_period_ns=10**8, action=action).save(tmp_path)
    keys = {"image_keys": "base_rgb, views:hand", "state_keys": "joints:6,gripper"}
    model = Model(50, 7)
    with behind_a_script(model) as address:
        for options in ({}, {**keys, "channels": "first"}):
            with remote(address, str(tmp_path / "contract.json"), **options) as policy:
                observation = observed(policy.contract, width=7)
                np.testing.assert_array_equal(policy.predict(observation), model.actions[:4])
    usual, own = model.requests
    assert usual["observation/image"].shape == (224, 224, 3)
    assert usual["observation/state"].shape == (7,)
    assert set(own) == {"base_rgb", "views", "joints", "gripper", "prompt"}
    assert (own["base_rgb"].shape, own["views"]["hand"].shape) == ((3, 224, 224), (3, 24, 32))
    assert [*own["joints"], own["gripper"].item()] == list(observation.state[-1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image_keys": "one"}, "for each of scene, wrist"),
        ({"image_keys": "a,a"}, "'a' twice"),
        ({"image_keys": "a,a:b"}, "'a' twice"),
        ({"state_keys": "prompt"}, "'prompt' twice"),
        ({"state_keys": "a,b"}, "KEY:WIDTH"),
        ({"state_keys": "a:0"}, "KEY:WIDTH"),
    ],
)
def test_keys_that_cannot_be_meant_are_refused(options, message):
    with scripted(list) as address, pytest.raises(ConfigError, match=message):
        remote(address, "libero", **options)


@pytest.mark.parametrize(
    "inputs",
    [{"history": 2}, {"force": {}}, {"sensors": [{"name": "pad", "columns": ["data"]}]}],
    ids=["history", "force", "sensors"],
)
def test_inputs_that_an_openpi_server_would_never_see_are_refused(inputs, tmp_path):
    Contract(**dict(CONTRACT) | {"history": 1, "force": None} | inputs).save(tmp_path)
    with scripted(list) as address, pytest.raises(ConfigError, match="history, force or sensors"):
        remote(address, str(tmp_path))
