"""LeRobot and HDF5 datasets, real and made up, and `vla-ros inspect` on them."""

import json
import shutil
import sys

import av
import h5py
import numpy as np
import pytest

from vla_ros.cli import main
from vla_ros.errors import RecordingError
from vla_ros.messages import standard
from vla_ros.recordings.datasets import find_recordings, is_dataset, open_dataset
from vla_ros.recordings.writer import write_bag

from support import tables
from support.tables import ramp, rows_shown

LEROBOT = ("v21_koch_screwdriver", "v30_so101", "tiny_lerobotv2", "tiny_lerobotv2-image")


@pytest.fixture
def inspect(monkeypatch, capsys):
    """Return the exit status and both streams. The process's signal handlers are left alone."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["vla-ros", "inspect", *map(str, arguments)])
        monkeypatch.setattr("signal.signal", lambda *_: None)
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return tables.shared_files(tmp_path_factory.mktemp("lerobot"))


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "set")


def truth(recordings, path):
    items = json.loads((recordings / "manifest.json").read_text())["items"]
    return next(item["ground_truth"] for item in items if item["path"] == path)


@pytest.mark.parametrize("name", LEROBOT)
def test_real_lerobot_datasets_read_as_their_manifest_says(recordings, inspect, name):
    known = truth(recordings, f"lerobot/{name}")
    status, out, _ = inspect(recordings / "lerobot" / name, "--json")
    figures, first = json.loads(out), open_dataset(recordings / "lerobot" / name).episodes[0]
    assert status == 0
    assert (figures["frames"], figures["fps"]) == (known["frames"], known["fps"])
    assert figures["episodes"] == len(known["episode_lengths"])
    assert figures["episode_lengths"] == list(known["episode_lengths"].values())
    assert figures["instructions"] == [list(task.values())[1] for task in known["tasks"]]
    parts = (("state", "observation.state", first.state), ("action", "action", first.actions))
    for ours, theirs, values in parts:
        np.testing.assert_allclose(values[0], known[theirs]["first"])
        for end in ("min", "max"):
            found = [column[end] for column in figures[ours]]
            np.testing.assert_allclose(found, known[theirs][end], atol=1e-4)
    sizes = [(camera["width"], camera["height"]) for camera in figures["cameras"]]
    assert sizes == {"v21": [], "v30": [(640, 360)], "tin": [(64, 64)]}[name[:3]]
    assert len(figures["warnings"]) == 3 * name.startswith("v21")


@pytest.mark.parametrize(("name", "grippers"), [("lift", (6,)), ("panda_wipe", ())])
def test_real_robosuite_files_read_as_their_manifest_says(recordings, name, grippers):
    path = f"hdf5/robosuite_{name}.hdf5"
    known, table = truth(recordings, path), open_dataset(recordings / path)
    assert [episode.name for episode in table.episodes] == known["demos"]
    for episode in table.episodes:
        for key, values in (("states", episode.state), ("actions", episode.actions)):
            assert list(values.shape) == known["datasets"][f"data/{episode.name}/{key}"]["shape"]
    assert (table.fps, table.action.space) == (20, "cartesian_delta")
    assert table.action_grippers == grippers


def test_an_episode_within_a_real_av1_video_starts_at_its_own_frame(recordings):
    table = open_dataset(recordings / "lerobot/v30_so101")
    path = next(table.path.glob("videos/*/*/*.mp4"))
    with av.open(path) as video:
        video.seek(50 * av.time_base)
        around = (frame for frame in video.decode(video=0) if round(frame.time * 30) >= 1529)
        before, first = (next(around).to_ndarray(format="rgb24") for _ in range(2))
    ours = next(table.episodes[4].frames("wrist"))
    assert (ours == first).all()
    assert (ours != before).any()


def test_episodes_that_share_files_get_their_own_rows_and_frames(original):
    table = open_dataset(original)
    assert table.cameras == {"top": (24, 16), "inset": (24, 16)}
    assert (table.state_names, table.action_grippers) == (("pan", "lift"), (2,))
    for number, rows in ((2, range(19, 24)), (0, range(7)), (1, range(7, 19))):
        episode = table.episodes[number]
        np.testing.assert_allclose(episode.state, ramp(24, 2)[rows])
        np.testing.assert_allclose(episode.actions[:, 2], np.array(rows) % 2)
        np.testing.assert_allclose(episode.force, ramp(24, 12)[rows].reshape(-1, 2, 6))
        assert episode.instructions == ["pick up" if row < 10 else "put down" for row in rows]
        for camera in table.cameras:
            assert rows_shown(list(episode.frames(camera))) == list(rows)


def test_a_hugging_face_snapshot_is_read_through_its_links(folder, tmp_path):
    snapshot, blobs = tmp_path / "repo/snapshots/abc", tmp_path / "repo/blobs"
    blobs.mkdir(parents=True)
    for number, path in enumerate(filter(lambda p: p.is_file(), list(folder.rglob("*")))):
        link = snapshot / path.relative_to(folder)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path.rename(blobs / str(number)))
    episode = open_dataset(snapshot).episodes[2]
    assert (len(episode.state), rows_shown(list(episode.frames("top")))[0]) == (5, 19)


@pytest.mark.parametrize("key", ["data_path", "video_path"])
@pytest.mark.parametrize("way", ["../other", "{here}/other", "link"])
def test_a_path_that_leads_out_of_a_lerobot_dataset_is_refused(folder, tmp_path, key, way):
    (tmp_path / "other").write_text("not the dataset's")
    (folder / "link").symlink_to(tmp_path / "other")
    tables.edit_info(folder, **{key: way.format(here=tmp_path)})
    with pytest.raises(RecordingError, match="leads out of the dataset"):
        open_dataset(folder)


def test_a_playlist_in_place_of_a_video_is_not_followed(folder):
    path = folder / "videos/observation.images.top/0.mp4"
    path.rename(path.with_name("real.mp4"))
    path.write_text("ffconcat version 1.0\nfile real.mp4\n")
    with pytest.raises(RecordingError, match="cannot be read as a video"):
        next(open_dataset(folder).episodes[0].frames("top"))


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("meta/info.json", "{", "description"),
        ("meta/info.json", "[]", "description"),
        ("meta/info.json", "[" * 100_000, "description"),
        ("meta/info.json", '{"codebase_version": "v1.6"}', "only v2.0, v2.1, v3.0"),
        ("meta/info.json", '{"codebase_version": "v3.0", "features": {}, "fps": 0}', "0.1 to"),
        ("meta/episodes/chunk-000/file-000.parquet", "", "it is empty"),
        ("data/chunk-000/0.parquet", "version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("data/chunk-000/0.parquet", "PAR1 cut", "cannot be read"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_dataset_gives_a_message_and_status_2(folder, inspect, name, content, words):
    (folder / name).write_text(content)
    status, out, errors = inspect(folder, "--json")
    assert (status, out) == (2, "")
    assert words in errors


def test_a_video_that_ends_early_is_refused(folder, tmp_path):
    short = tables.shared_files(tmp_path / "short", lengths=(21,))
    shutil.copytree(short / "videos", folder / "videos", dirs_exist_ok=True)
    with pytest.raises(RecordingError, match=r"no frame at 2\.100 s"):
        list(open_dataset(folder).episodes[2].frames("top"))


def test_episodes_that_were_not_downloaded_are_left_out(recordings, tmp_path):
    source = recordings / "lerobot/v21_koch_screwdriver"
    ignore = shutil.ignore_patterns("episode_00000[13].parquet")
    table = open_dataset(shutil.copytree(source, tmp_path / "part", ignore=ignore))
    assert [episode.name[-1] for episode in table.episodes] == ["0", "2", "4"]
    assert "left out: 2" in table.warnings[0]


@pytest.mark.parametrize("compressed", [False, True])
def test_a_folder_of_aloha_files_is_one_dataset(tmp_path, compressed):
    for number in (10, 2):
        tables.aloha(tmp_path / f"episode_{number}.hdf5", rows=number + 2, compressed=compressed)
    tables.aloha(tmp_path / "episode_3.hdf5", width=7, compressed=compressed)
    (tmp_path / "episode_4.hdf5").write_bytes((tmp_path / "episode_2.hdf5").read_bytes()[:900])
    table = open_dataset(tmp_path)
    assert [(e.name, e.length) for e in table.episodes] == [("episode_2", 4), ("episode_10", 12)]
    assert (table.fps, table.action_grippers) == (None, (6, 13))
    assert table.cameras == {"cam_high": (24, 16)}
    assert "left out: 2" in table.warnings[0]
    np.testing.assert_allclose(table.episodes[1].actions, ramp(12, 14) + 0.001)
    assert rows_shown(list(table.episodes[1].frames("cam_high"))) == list(range(12))


def test_robomimic_gives_the_robots_own_state_and_its_controllers_convention(tmp_path):
    path = tables.robomimic(tmp_path / "a.hdf5", ramp(5, 7), demos=("demo_10", "demo_2"))
    table = open_dataset(path)
    episode, action = table.episodes[0], table.action
    assert (episode.name, episode.instructions[0], table.fps) == ("demo_2", "do demo_2", 20)
    np.testing.assert_allclose(episode.state, np.hstack([ramp(5, 7), -ramp(5, 2)]))
    np.testing.assert_allclose(episode.force[:, 0], np.hstack([ramp(5, 3), -ramp(5, 3)]))
    assert (table.state_grippers, list(table.cameras)) == ((7, 8), ["agentview"])
    assert rows_shown(list(episode.frames("agentview"))) == list(range(5))
    assert (action.space, action.clip) == ("cartesian_delta", 1)
    assert (action.scale, action.rotation_scale) == pytest.approx((0.012, 0.12), rel=0.01)


@pytest.mark.parametrize(
    ("controller", "space"),
    [
        ({"type": "BASIC", "body_parts": {"right": tables.OSC}}, "cartesian_delta"),
        ({**tables.OSC, "control_delta": False}, "cartesian_absolute"),
        ({"type": "JOINT_TORQUE"}, None),
    ],
)
def test_only_a_known_controller_declares_an_action_space(tmp_path, controller, space):
    action = open_dataset(tables.robomimic(tmp_path / "a.h5", ramp(3, 7), controller)).action
    assert (action and action.space) == space


@pytest.mark.parametrize("way", ["link", "soft link to a link", "virtual", "raw storage", "loop"])
def test_hdf5_does_not_read_outside_its_folder(tmp_path, way):
    outside, path = tables.aloha(tmp_path / "outside.h5"), tables.aloha(tmp_path / "set/a.h5")
    with h5py.File(path, "a") as file:
        del file["action"]
        if way == "link":
            file["action"] = h5py.ExternalLink("../outside.h5", "action")
        elif way == "soft link to a link":
            file["door"] = h5py.ExternalLink(str(outside), "/")
            file["action"] = h5py.SoftLink("/door/action")
        elif way == "virtual":
            layout = h5py.VirtualLayout((10, 14), "f8")
            layout[:] = h5py.VirtualSource(str(outside), "action", (10, 14))
            file.create_virtual_dataset("action", layout)
        elif way == "raw storage":
            file.create_dataset("action", (10, 14), "f8", external=[(str(outside), 0, 1120)])
        else:
            file["action"] = h5py.SoftLink("action")
    with pytest.raises(RecordingError, match=r"leads out|in other files|a loop"):
        open_dataset(path)


def test_an_hdf5_link_within_the_folder_is_followed(tmp_path):
    other, path = tables.aloha(tmp_path / "parts/b.h5"), tables.aloha(tmp_path / "a.h5", width=3)
    with h5py.File(path, "a") as file:
        del file["observations"]
        file["observations"] = h5py.ExternalLink("parts/b.h5", "observations")
    (episode,) = open_dataset(path).episodes
    assert (episode.state.shape, list(episode.files)) == ((10, 14), [path, other])


def test_a_small_file_that_claims_endless_rows_is_refused(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name in ("action", "observations/qpos"):
            file.create_dataset(name, (10**12, 14), "f4", chunks=(1, 14))
    with pytest.raises(RecordingError, match="may have 1000000"):
        open_dataset(tmp_path / "a.h5")


def test_a_folder_with_bags_stands_for_them_alone(folder, tmp_path, inspect, caplog):
    write_bag(tmp_path / "bag", [standard.string("/words", 1, "hello")])
    tables.aloha(tmp_path / "bag/notes.h5")
    assert not is_dataset(tmp_path / "bag")
    assert find_recordings([tmp_path]) == [tmp_path / "bag"]
    assert f"To read {folder} too" in caplog.text
    assert find_recordings([tmp_path, folder]) == [tmp_path / "bag", folder]
    (tmp_path / "calibration.h5").touch()
    assert "/words" in inspect(tmp_path)[1]


def test_datasets_are_found_at_any_depth(folder, tmp_path, inspect):
    for name in ("aloha/0.hdf5", "aloha/1.hdf5", ".hidden/0.hdf5"):
        tables.aloha(tmp_path / name)
    (tmp_path / "suite").mkdir()
    for name in ("a.hdf5", "b.hdf5"):
        tables.robomimic(tmp_path / "suite" / name, ramp(3, 7))
    found = [str(path.relative_to(tmp_path)) for path in find_recordings([tmp_path, folder])]
    assert found == ["aloha", "set", "suite/a.hdf5", "suite/b.hdf5"]
    assert "holds 2 datasets" in inspect(tmp_path / "suite")[2]


def test_inspect_keeps_a_datasets_text_from_driving_the_terminal(tmp_path, inspect):
    state = ramp(4, 3)
    state[1, 0] = np.nan
    tables.lerobot(tmp_path / "set", state, ramp(4, 3), ("a\x1b[2J", "[red]b", "gripper"))
    status, out, _ = inspect(tmp_path)
    assert status == 0
    assert "1 episodes, 4 frames at 30 Hz" in out
    assert "a\\x1b[2J" in out
    assert "[red]b" in out
    assert "not finite: 1" in out
    assert "needs a bag" in inspect(tmp_path, "--draft-config", tmp_path / "robot.yaml")[2]
