"""What FrameSkipDataset serves from LeRobot and HDF5 datasets."""

from fractions import Fraction

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from vla_ros import FrameSkipDataset
from vla_ros.config import load_config
from vla_ros.contract import Action
from vla_ros.errors import ConfigError, RecordingError
from vla_ros.recordings.datasets import open_dataset
from vla_ros.training.export import export
from vla_ros.training.loader.tables.chunks import aligned_chunks

from support import recorded, tables
from support.streams import PERIOD, make_config
from support.tables import ramp, rows_shown

ROWS = 30
TIMING = {"history": 3, "history_skip": 2, "action_skip": 3, "chunk_length": 2, "image_size": 8}
# The joints a and b, and a gripper that closes from 0.08 to 0.
STATE = np.column_stack([ramp(ROWS, 2), np.linspace(0.08, 0, ROWS)])
ACTIONS = STATE + np.array([0.001, 0.001, 0])
CLOSURE = np.linspace(0, 1, ROWS)


@pytest.fixture
def load(tmp_path):
    def dataset(paths, config=None, **settings):
        return FrameSkipDataset(paths, config, cache_dir=tmp_path / "cache", **TIMING | settings)

    return dataset


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    return tables.lerobot(folder, STATE, ACTIONS, cameras=("side", "lead"))


def close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_every_modality_is_read_at_the_same_rows(plain, load):
    dataset = load(plain)
    sample, early, late = dataset[10], dataset[2], dataset[-1]
    assert [rows_shown(frames) for frames in sample["images"].values()] == [[6, 8, 10]] * 2
    close(sample["state"], STATE[[6, 8, 10]])
    close(sample["actions"], ACTIONS[[12, 15]])
    assert (sample["instruction"], sample["mask"].all()) == ("stack", True)
    assert early["mask"].tolist() == [False, True, True]
    close(early["state"], STATE[[0, 0, 2]])
    assert (len(dataset), late["valid"].tolist()) == (ROWS - 2, [True, False])


def test_without_a_config_the_contract_cannot_be_deployed(plain, load):
    with pytest.raises(ConfigError, match=r"what its actions mean\. Train it again"):
        make_config().bind(load(plain, action_space="joint_absolute").contract)


def test_with_a_config_targets_are_offsets_and_the_contract_deploys(plain, load):
    dataset = load(plain, make_config())
    assert make_config().bind(dataset.contract).action.space == "joint_delta"
    assert [camera.name for camera in dataset.contract.cameras] == ["lead", "side"]
    close(dataset[10]["actions"][:, :2], ACTIONS[[12, 15], :2] - STATE[10, :2])
    close(dataset[10]["actions"][:, 2], CLOSURE[[12, 15]])


def test_a_30_hz_table_serves_a_15_hz_contract(plain, load):
    dataset = load(plain, frame_rate_hz=15)
    close(dataset[9]["state"], STATE[[1, 5, 9]])
    close(dataset[9]["actions"], ACTIONS[[14, 20]])
    assert (dataset.contract.frame_period_ns, len(dataset)) == (66_666_667, ROWS - 5)
    with pytest.raises(ConfigError, match="only 30 rows a second"):
        load(plain, frame_rate_hz=60)


@pytest.mark.parametrize(("offset", "first_row", "steps"), [(1, 0, 27), (-1, 0, 29), (-4, 2, 28)])
def test_action_offset_moves_the_actions_alone(plain, load, offset, first_row, steps):
    dataset = load(plain, action_offset=offset, cameras=())
    close(dataset[0]["state"][-1], STATE[first_row])
    close(dataset[0]["actions"][0], ACTIONS[first_row + offset + 2])
    assert len(dataset) == steps


@pytest.mark.parametrize(("space", "combine"), [("delta", np.sum), ("velocity", np.mean)])
def test_deltas_add_and_velocities_average_but_the_gripper_is_last(plain, load, space, combine):
    dataset = load(plain, make_config(), action_space=f"joint_{space}")
    close(dataset[4]["actions"][1], [*combine(ACTIONS[7:10, :2], axis=0), CLOSURE[9]])
    action = dataset.contract.action
    assert action.space == f"joint_{space}"
    assert space == "velocity" or action.delta_from == "measured"


def test_robomimic_rotations_compose_as_rotations(tmp_path, load):
    actions = np.random.default_rng(0).uniform(-1, 1, (9, 7))
    path = tables.robomimic(tmp_path / "a.hdf5", actions)
    step, scale = load(path)[1]["actions"][0].numpy(), open_dataset(path).action.rotation_scale
    first, second, third = Rotation.from_rotvec(actions[1:4, 3:6] * scale)
    turn = (third * second * first).as_rotvec() / scale
    close(step, [*actions[1:4, :3].sum(axis=0), *turn, actions[3, 6]])


@given(
    st.sampled_from(["base", "tool"]),
    st.sampled_from(["euler", "rotation_vector"]),
    st.fractions(1, 4, max_denominator=3),
    st.integers(0, 99),
)
def test_the_steps_of_a_chunk_end_where_its_rows_do(frame, rotation, span, seed):
    def end(moves):
        pose = np.eye(4)
        for move in moves:
            angles, step = move[3:], np.eye(4)
            euler = Rotation.from_euler("xyz", angles)
            turn = euler if rotation == "euler" else Rotation.from_rotvec(angles)
            step[:3, :3], step[:3, 3] = turn.as_matrix(), move[:3]
            if frame == "tool":
                pose = pose @ step
            else:
                pose[:3, :3], pose[:3, 3] = step[:3, :3] @ pose[:3, :3], pose[:3, 3] + move[:3]
        return pose

    rows = np.random.default_rng(seed).uniform(-0.3, 0.3, (int(6 * span) + 1, 6))
    action = Action(space="cartesian_delta", frame=frame, rotation=rotation, chunk_length=7)
    places = np.arange(len(rows))
    chunks, valid = aligned_chunks(rows, places, places[1:2], Fraction(span), action, ())
    assert valid.tolist() == [[True] * 6 + [False]]
    close(end(chunks[0]), end(rows[1:]))


@pytest.mark.parametrize(
    ("names", "order"),
    [
        (("gripper.pos", "b.pos", "a.pos"), [2, 1, 0]),
        (("main_b", "main_a", "main_gripper"), [1, 0, 2]),
        (("j0", "j1", "j2"), [0, 1, 2]),
        (("spare", "g", "a", "b"), [0, 2, 0, 1]),
        ((("b", "a", "g"), ("action_0", "action_1", "action_2")), [1, 0, 2]),
    ],
)
def test_columns_are_matched_by_name_or_else_by_position(tmp_path, load, names, order):
    path = tables.lerobot(tmp_path / "set", STATE[:, order], ACTIONS[:, order], names)
    sample = load(path, make_config(), relative_actions=False)[3]
    close(sample["state"][-1], STATE[3])
    close(sample["actions"][0], [*ACTIONS[5, :2], CLOSURE[5]])


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (("pan", "lift", "gripper"), "no column for the joint 'a'"),
        (("j1", "j0", "j2"), "no column for the joint 'a'"),
        (("j0", "j1"), "2 columns with no joint names"),
        (("gripper", "j0", "j1"), "grippers in the columns"),
    ],
)
def test_columns_of_another_robot_are_refused(tmp_path, load, names, words):
    values = STATE[:, : len(names)]
    with pytest.raises(ConfigError, match=words):
        load(tables.lerobot(tmp_path / "set", values, values, names), make_config())


def test_degrees_and_a_foreign_gripper_are_refused_until_they_are_declared(tmp_path, load):
    def foreign(values):
        return np.column_stack([np.degrees(values[:, :2]), 100 - 100 * CLOSURE])

    path = tables.lerobot(tmp_path / "set", foreign(STATE), foreign(ACTIONS))
    with pytest.raises(ConfigError, match=r"far outside its limits.*degrees=True"):
        load(path, make_config())
    with pytest.raises(ConfigError, match=r"100 for 'g', far outside.*gripper_range"):
        load(path, make_config(), degrees=True)
    sample = load(path, make_config(), degrees=True, gripper_range=(100, 0))[3]
    close(sample["state"][-1], STATE[3])
    close(sample["actions"][0], [0.003, 0.003, CLOSURE[5]])


def test_the_cache_does_not_let_values_past_narrower_limits(plain, load):
    load(plain, make_config())
    with pytest.raises(ConfigError, match="far outside its limits"):
        load(plain, make_config(**{"arm.min_position": -0.01, "arm.max_position": 0.01}))


def test_deltas_are_not_taken_for_targets_nor_targets_for_deltas(tmp_path, load):
    state, config = STATE + np.array([0, 0.8, 0]), make_config()
    with pytest.raises(ConfigError, match=r"not its targets\. Give action_space"):
        load(tables.lerobot(tmp_path / "deltas", state, STATE * [0, 0, 1]), config)
    with pytest.raises(ConfigError, match="as joint_delta at most"):
        load(
            tables.lerobot(tmp_path / "a", state, state, fps=50), config, action_space="joint_delta"
        )


@pytest.mark.parametrize("loss", ["deleted", "not finite"])
def test_a_lost_row_shifts_no_other(tmp_path, load, loss):
    state, actions = STATE.copy(), ACTIONS.copy()
    state[11:14] = actions[11:14] = np.nan
    path = tables.lerobot(tmp_path / "set", state, actions, cameras=("lead",))
    if loss == "deleted":
        tables.edit_rows(path, lambda rows: rows.take([*range(11), *range(14, ROWS)]))
    samples = {round(each["stamp_ns"] * 30e-9): each for each in load(path)}
    assert sorted(samples) == [*range(9), *range(14, ROWS - 2)]
    assert samples[14]["mask"].tolist() == [True, False, True]
    assert rows_shown(samples[14]["images"]["lead"]) == [10, 14, 14]
    assert samples[7]["valid"].tolist() == [True, False]
    close(samples[14]["actions"], ACTIONS[[16, 19]])


def test_force_columns_are_tared_and_summarised_over_the_window(tmp_path, load):
    wrenches = np.full((ROWS, 6), 7.0)
    wrenches[10, 2] += 4
    path = tables.lerobot(tmp_path / "set", STATE, ACTIONS, more={"observation.wrench": wrenches})
    dataset = load(path)  # whose window is four rows
    maxima = [dataset[row]["force"][-1, 3, 2].item() for row in range(9, 15)]
    assert maxima == [0, 4, 4, 4, 4, 0]
    close(dataset[14]["force"][0, :, 2], [1, 3**0.5, 0, 4, 4])
    assert load(path, force="last")[10]["force"][:, :, 2].tolist() == [[0], [0], [4]]
    assert load(path, force="none").contract.force is None


def test_aloha_needs_its_rate_stated_before_it_can_be_deployed(tmp_path, load, caplog):
    path = tables.aloha(tmp_path / "set/episode_0.hdf5", width=2, compressed=True).parent
    assert load(path).contract.frame_period_ns == 20_000_000
    assert "taken as 50 Hz" in caplog.text
    config = make_config(gripper=None)
    with pytest.raises(ConfigError, match="does not state its rate"):
        load(path, config)
    sample = load(path, config, frame_rate_hz=25)[4]
    assert (rows_shown(sample["images"]["cam_high"]), sample["instruction"]) == ([0, 2, 4], "go")


def test_an_edited_table_is_read_anew(tmp_path, load):
    path = tables.lerobot(tmp_path / "set", STATE, ACTIONS)
    assert len(load(path)) == ROWS - 2
    tables.edit_rows(path, lambda rows: rows[:10])
    assert len(load(path)) == 8
    tables.edit_info(path, fps=10)
    with pytest.raises(RecordingError, match="its fps is 10"):
        load(path)


def test_tables_are_served_together_at_the_rate_of_the_first_if_they_agree(plain, tmp_path, load):
    slow = tables.lerobot(tmp_path / "slow", STATE, ACTIONS, fps=15)
    both = load([slow, plain], cameras=())
    assert (both.contract.frame_period_ns, len(both)) == (66_666_667, 2 * ROWS - 7)
    with pytest.raises(RecordingError, match="cannot be served together: cameras"):
        load([slow, plain])


@pytest.mark.parametrize(
    ("name", "frames", "episodes"),
    [("lerobot/v21_koch_screwdriver", 1217, 5), ("hdf5/robosuite_lift.hdf5", 1384, 3)],
)
def test_real_tables_without_cameras_are_served(recordings, load, name, frames, episodes):
    dataset = load(recordings / name)
    assert (len(dataset), len(dataset.episodes)) == (frames - 2 * episodes, episodes)
    assert dataset[0]["images"] == {}


@pytest.fixture(scope="module")
def bag_and_export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    topics = recorded.ramp(seconds=2.5, force=lambda s: 20.0 * (1.5 < s < 1.52))
    bag = recorded.write(folder / "bag", topics)
    export([bag], make_config(), folder / "out")
    return bag, folder / "out"


@pytest.mark.parametrize("config", [make_config(), None], ids=["config", "its own contract"])
def test_a_bag_and_its_export_give_the_same_samples(bag_and_export, load, config):
    bag, out = bag_and_export
    ours = load(bag, make_config(), frame_rate_hz=25, history_skip=3)
    theirs = load(out, config, history_skip=3)
    bare = [each.contract.model_copy(update={"statistics": {}}) for each in (ours, theirs)]
    assert bare[0] == bare[1]
    assert len(ours) == len(theirs) > 40
    assert max(sample["force"].max() for sample in theirs) == 20
    for step, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        # The bag also has frames from before its episode.
        slots = b["mask"]
        assert slots.tolist() == [step >= 6, step >= 3, True]
        assert (b["stamp_ns"], a["instruction"]) == (step * PERIOD, b["instruction"])
        assert a["valid"].tolist() == b["valid"].tolist()
        close(a["actions"][a["valid"]], b["actions"][a["valid"]])
        for key in ("state", "force"):
            close(a[key][slots], b[key][slots])
        for camera, frames in a["images"].items():
            assert (frames.int() - b["images"][camera]).abs().max() <= 3


def test_an_export_keeps_its_force_window_and_mixes_with_bags(bag_and_export, load):
    bag, out = bag_and_export
    assert load(out, history_skip=1).contract.force_window_ns == 5 * PERIOD
    with pytest.raises(ConfigError, match=r"has windows of 0\.2 s"):
        load(out, make_config(**{"sampling.force_window_s": 1.0}))
    both = load([bag, out], make_config(), frame_rate_hz=25, history_skip=3)
    assert both.episodes == ["bag", "out"]


def of_a_panda(path, actions, controller=tables.OSC, **attributes):
    """Write a robomimic file whose state is a Franka's at home."""
    with h5py.File(tables.robomimic(path, actions, controller), "a") as file:
        observed = file["data/demo_0/obs"]
        observed["robot0_joint_pos"][:] = load_config("fr3").arm.home
        del observed["robot0_gripper_qpos"]
        observed["robot0_gripper_qpos"] = np.full((len(actions), 1), 0.02)
        file["data"].attrs.update(attributes)
    return path


def test_robosuites_commands_are_learned_as_far_as_they_moved_the_tool(tmp_path, load):
    actions = np.tile([3.75, 0.5, 0, 0, 0, 0, 1], (9, 1))  # its keyboard gives 3.75
    dataset = load(of_a_panda(tmp_path / "a.hdf5", actions), load_config("fr3"))
    action = dataset.contract.action
    step_m = dataset[1]["actions"][0, :3].numpy() * action.scale
    np.testing.assert_allclose(step_m, [3 * 0.012, 3 * 0.006, 0], rtol=0.01)
    assert (action.clip, dataset.contract.cameras[0].flip) == (None, None)


def test_a_policy_from_liberos_upside_down_images_gets_a_robots_likewise(tmp_path, load):
    path = of_a_panda(tmp_path / "a.hdf5", np.zeros((9, 7)), macros_image_convention="opengl")
    assert load(path, load_config("fr3")).contract.cameras[0].flip == "top_bottom"


@pytest.mark.parametrize(
    ("controller", "width", "words"),
    [
        ({**tables.OSC, "control_delta": False}, 7, "the simulator's world frame"),
        ({"type": "JOINT_VELOCITY"}, 8, "a controller of robosuite's"),
    ],
)
def test_actions_that_no_real_arm_can_take_make_no_contract_for_one(
    tmp_path, load, controller, width, words
):
    path = of_a_panda(tmp_path / "a.hdf5", np.zeros((9, width)), controller)
    with pytest.raises(ConfigError, match=words):
        load(path, load_config("fr3"))
    assert load(path).contract.action.space == "undeclared"
