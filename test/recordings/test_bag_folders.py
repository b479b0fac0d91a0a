"""Which files make a bag, and which bags a folder holds."""

from pathlib import Path

import pytest

from vla_ros.errors import RecordingError
from vla_ros.recordings.bag_folders import find_bags
from vla_ros.recordings.bags import open_bag
from vla_ros.recordings.writer import write_bag

from support.bag_forms import (
    episode,
    read,
    write_mcap,
)

LISTS = "rosbag2_bagfile_information: {relative_file_paths: %s}"


@pytest.mark.parametrize(
    ("metadata", "warning"),
    [
        ("", "empty or malformed"),
        ("{[", "empty or malformed"),
        ("\0\x07", "empty or malformed"),
        (LISTS % "[[1]]", "empty or malformed"),
        (LISTS % "[old.db3]", "lists old.db3"),
        (LISTS % "[old_name/run_0.mcap]", "run_1.mcap is not in metadata.yaml, and is read"),
    ],
)
def test_wrong_metadata_loses_nothing(metadata, warning, tmp_path):
    messages = episode(ticks=4)
    write_mcap(tmp_path / "run_0.mcap", messages[:10])
    write_mcap(tmp_path / "run_1.mcap", messages[10:])
    (tmp_path / "metadata.yaml").write_text(metadata)
    for path in (tmp_path, tmp_path / "metadata.yaml"):
        found, warnings = read(path)
        assert found == messages
        assert warning in warnings[0]


def test_an_empty_or_missing_split_is_reported_and_the_rest_is_read(tmp_path):
    write_mcap(tmp_path / "run_0.mcap", messages := episode(ticks=2))
    (tmp_path / "run_2.mcap").touch()
    found, (missing, empty) = read(tmp_path)
    assert found == messages
    assert "from number 0 to 2 are missing" in missing
    assert "run_2.mcap is empty" in empty


def test_a_folder_of_bags_is_searched_without_opening_them(tmp_path):
    write_bag(tmp_path / "day10", episode(ticks=1))
    for name in (
        *("day2/split/a_0.db3", "day2/split/a_1.db3", "day2/x.bag", "day2/y.mcap", "day2/y.txt"),
        *("day3/metadata.yaml", "day4/episode_00.mcap", "day4/episode_01.mcap", ".old/a.mcap"),
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "day2/loop").symlink_to(tmp_path)
    found = find_bags([tmp_path, tmp_path / "day10/metadata.yaml", tmp_path / "day3/../day2/x.bag"])
    assert [path.relative_to(tmp_path) for path in found] == [
        *map(Path, ("day2/split", "day2/x.bag", "day2/y.mcap", "day3")),
        *map(Path, ("day4/episode_00.mcap", "day4/episode_01.mcap", "day10")),
    ]
    for name, cause in (("day4", "holds 2 bags"), ("day3", "but no .mcap"), ("z", "not exist")):
        with pytest.raises(RecordingError, match=cause):
            open_bag(tmp_path / name)
