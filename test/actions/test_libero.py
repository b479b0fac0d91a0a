"""LIBERO's conventions, against what robosuite and LIBERO recorded."""

from dataclasses import replace

import numpy as np
import pytest

from vla_ros.actions.action_space import ActionSpace
from vla_ros.config import load_config
from vla_ros.contract import Statistics
from vla_ros.errors import ConfigError, InputError
from vla_ros.policies.presets import PRESETS
from vla_ros.policies.remote.layouts import OPENPI_PRESETS
from vla_ros.recordings.datasets import open_dataset

from support.robosuite_replay import EPISODES, Panda, replay

LIBERO = PRESETS["libero"].contract
BOTH = pytest.mark.parametrize(
    "contract", [LIBERO, OPENPI_PRESETS["libero"].contract], ids=["openvla", "openpi"]
)
# The joints at which LIBERO starts its Panda, give or take its noise,
START = [0, -0.161, 0, -2.4446, 0, 2.2268, np.pi / 4]
# and the first state of a LIBERO-Spatial episode, which OpenVLA-OFT publishes as its sample.
RECORDED_START = [-0.2112, -0.0111, 1.1742, 3.1409, -0.0028, -0.0877, 0.0387, -0.0387]


@BOTH
@pytest.mark.parametrize(("task", "demo"), EPISODES)
def test_recorded_actions_take_the_tool_along_the_recorded_path(recordings, contract, task, demo):
    # From then on Wipe's actions press on the table, whose push and friction a replay lacks.
    run = replay(recordings, task, demo, contract, until_contact="wipe" in task)
    assert run.complete
    assert run.worst_miss() < 0.2


def test_the_action_that_is_read_from_a_recording_replays_it(recordings):
    read = open_dataset(recordings / "hdf5/robosuite_lift.hdf5").action
    contract = LIBERO.model_copy(update={"action": read.model_copy(update={"chunk_length": 8})})
    run = replay(recordings, "lift", "demo_3", contract)
    assert run.complete
    assert run.worst_miss() < 0.2


@BOTH
def test_a_panda_at_liberos_start_has_the_state_that_libero_recorded(recordings, contract):
    panda = Panda(recordings)
    state = panda.space(contract).observe(panda.seen(START)).state[0]
    np.testing.assert_allclose(state, RECORDED_START, atol=0.015)


@BOTH
def test_a_robots_images_are_mirrored_for_the_model(recordings, contract):
    panda, image = Panda(recordings), np.zeros((1, 4, 6, 3), np.uint8)
    image[0, 0, 0] = 1, 2, 3
    seen = panda.seen(START, {"scene": image, "wrist": image})
    for shown in panda.space(contract).observe(seen).images.values():
        assert shown[0, 0, -1].tolist() == [1, 2, 3]
        assert shown.sum() == 6
    assert image[0, 0, 0].tolist() == [1, 2, 3]


def test_a_tool_link_with_other_axes_is_refused(recordings):
    panda = Panda(recordings)
    panda.urdf = panda.urdf.replace('rpy="0 0 -0.785398"', 'rpy="0 -1.5708 0"')  # x is the fingers'
    with pytest.raises(InputError, match=r"degrees from straight down.*choose a tool_link"):
        panda.space(LIBERO).observe(panda.seen(START))


def test_the_tool_may_tilt_once_it_has_been_seen_pointing_down(recordings):
    panda = Panda(recordings)
    space, level = panda.space(LIBERO), panda.seen(START + 1.4 * np.eye(7)[5])
    with pytest.raises(InputError, match="Move the arm"):
        space.observe(level)
    space.observe(panda.seen(START))
    assert space.observe(replace(level, stamp_ns=1)).state.shape == (1, 8)


def test_a_checkpoint_that_takes_a_controllers_commands_for_metres_cannot_drive_a_robot():
    learned = {"action": Statistics(mean=(0,) * 7, scale=(0.35,) * 7)}
    config, contract = load_config(), LIBERO.model_copy(update={"statistics": learned})
    ActionSpace(config.bind(contract), config)
    metres = contract.action.model_copy(update={"scale": 1.0, "clip": None})
    with pytest.raises(ConfigError, match="would be 7 m/s"):
        ActionSpace(config.bind(contract.model_copy(update={"action": metres})), config)
