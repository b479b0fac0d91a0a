"""The ring and the folder of fault bags."""

import os
import resource
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import rclpy
from hypothesis import given
from hypothesis import strategies as st
from rclpy.signals import SignalHandlerOptions

from vla_ros.config import load_config
from vla_ros.errors import RecordingError
from vla_ros.messages import standard
from vla_ros.nodes.common.fault_recording import FaultRecorder
from vla_ros.recordings.bags import open_bag, read_bag
from vla_ros.recordings.recorder import fault_bags
from vla_ros.recordings.recorder.ring import Ring

from support.paths import ROOT
from support.streams import make_config


def name(number):
    return f"fault_2030-01-01_00-00-00_{number:06}"


def texts(topic, *times_ns):
    return [standard.string(topic, time_ns, str(time_ns)) for time_ns in times_ns]


def old_bag(folder, number):
    bag = folder / name(number)
    fault_bags.write(bag, texts("/a", 1))
    os.utime(bag, (number, number))
    return bag


@contextmanager
def disk_with_room_for(size):
    """Python ignores SIGXFSZ, so a write past the limit fails as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@given(st.lists(st.tuples(st.floats(0, 3), st.integers(0, 3000)), min_size=1, max_size=60))
def test_the_ring_holds_the_newest_messages_within_its_bounds(arrivals):
    now_s, added = 0.0, []
    ring = Ring(10_000, clock=lambda: now_s)
    for number, (gap_s, size) in enumerate(arrivals):
        now_s += gap_s
        ring.add("/a", "type", number, bytes(size))
        added.append((now_s, size))
    held = [message.time_ns for message in ring.snapshot()]
    first = held[0]
    assert held == list(range(first, len(added)))
    size = sum(size for _, size in added[first:])
    assert size <= 10_000
    assert added[first][0] + 10 >= now_s
    if first:  # the one before was let go for a reason
        then_s, more = added[first - 1]
        assert then_s + 10 < now_s or size + more + 200 * (len(held) + 1) > 10_000


def test_an_old_instruction_stays_in_force_at_the_start_of_the_ring():
    now_s = 0.0
    ring = Ring(10_000, ["/instruction"], lambda: now_s)
    ring.presume("/instruction", "type", b"from the config")
    ring.add("/instruction", "type", 1, b"published")
    ring.add("/joints", "type", 2, b"old")
    now_s = 60.0
    ring.add("/joints", "type", 3, b"new")
    snapshot = ring.snapshot()
    ring.add("/joints", "type", 4, b"later")
    assert [(each.time_ns, each.data) for each in snapshot] == [(3, b"published"), (3, b"new")]


def test_only_a_real_robot_writes_fault_bags_without_being_asked(monkeypatch):
    def folder(simulated_time=False, **settings):
        return fault_bags.fault_folder(make_config(**settings), simulated_time)

    monkeypatch.setenv("ROS_HOME", "/srv/ros")
    assert folder() == Path("/srv/ros/vla_ros/faults")
    monkeypatch.delenv("ROS_HOME")
    assert folder() == Path.home() / ".ros/vla_ros/faults"
    assert folder(sim=True) is folder(True) is folder(**{"motion.fault_dir": ""}) is None
    assert folder(True, sim=True, **{"motion.fault_dir": "~/x"}) == Path.home() / "x"


def test_a_relative_folder_counts_from_the_config_file(tmp_path):
    text = (ROOT / "config/ur5e_sim.yaml").read_text()
    (tmp_path / "robot.yaml").write_text(f"{text}\n    motion.fault_dir: faults\n")
    assert load_config(tmp_path / "robot.yaml").motion.fault_dir == str(tmp_path / "faults")


@pytest.mark.parametrize("text", ["", "..", f"../{name(1)}", f"{name(1)}/x", f"{name(1)}\n"])
def test_an_announced_name_cannot_lead_out_of_the_folder(text):
    assert fault_bags.is_name(fault_bags.new_name())
    assert not fault_bags.is_name(text)


def test_frames_are_merged_into_the_bag_in_order(tmp_path):
    bag = tmp_path / name(1)
    fault_bags.write(bag, texts("/joints", 1, 3, 5))
    fault_bags.add(bag, texts("/camera", 2, 6))
    with open_bag(bag) as opened:
        assert [message.time_ns for message in opened.messages()] == [1, 2, 3, 5, 6]
    assert not opened.warnings
    assert [file.parent for file in tmp_path.rglob("*.mcap")] == [bag]


def test_a_full_disk_leaves_no_part_of_a_bag_and_spoils_none(tmp_path):
    bag = old_bag(tmp_path, 1)
    large = [standard.string("/camera", 2, os.urandom(100_000).hex())]
    with disk_with_room_for(50_000):
        with pytest.raises(RecordingError, match="Cannot write the bag"):
            fault_bags.write(tmp_path / name(2), large)
        with pytest.raises(RecordingError, match="Cannot write the bag"):
            fault_bags.add(bag, large)
    assert [file.parent for file in tmp_path.rglob("*.mcap")] == [bag]
    assert list(read_bag(bag)) == texts("/a", 1)


def test_the_oldest_bags_go_and_nothing_else_does(tmp_path, monkeypatch):
    folder = tmp_path / "faults"
    bags = [old_bag(folder, number) for number in range(1, 8)]
    renamed = bags[0].rename(folder / "fault_of_tuesday")
    (bags[1] / "notes.txt").write_text("the cable was caught")
    (bags[2] / f"{name(3)}_0.mcap").write_bytes(b"\x89MCAP0\r\n by another program")
    (folder / name(8)).symlink_to(old_bag(tmp_path / "elsewhere", 8))
    (folder / name(9)).write_text("a file")
    (bags[3] / "metadata.yaml").unlink()  # its writer was killed
    os.utime(bags[3], (4, 4))
    before = set(tmp_path.rglob("*"))

    monkeypatch.setattr(fault_bags, "MAX_BAGS", 3)
    fault_bags.write(folder / name(0), texts("/a", 1))
    gone = before - set(tmp_path.rglob("*"))
    assert {path if path.parent == folder else path.parent for path in gone} == {*bags[3:5]}
    assert renamed.exists()

    monkeypatch.setattr(fault_bags, "MAX_BYTES", 1)
    fault_bags.prune(folder, bags[5])
    assert [bag.exists() for bag in (bags[5], bags[6], folder / name(0))] == [True, False, False]


@pytest.fixture
def node():
    context = rclpy.Context()
    rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("recorder", context=context)
    yield node
    node.destroy_node()
    rclpy.shutdown(context=context)


def record_a_fault(recorder):
    recorder.keep(standard.string("vla/state", 1, "fault: ../$(x)"))
    recorder.on_fault()
    recorder.advance(leaving=True)


def test_an_unwritable_folder_is_a_warning_and_the_next_fault_is_recorded(node, tmp_path, capfd):
    (tmp_path / "in the way").write_text("")
    folder = tmp_path / "in the way" / "faults"
    recorder = FaultRecorder(node, make_config(**{"motion.fault_dir": str(folder)}))
    record_a_fault(recorder)
    log, deadline_s = "", time.monotonic() + 60
    while "set motion.fault_dir" not in log and time.monotonic() < deadline_s:
        time.sleep(0.01)
        log += capfd.readouterr().err
    assert f"Cannot write the bag {folder}" in log

    folder.parent.unlink()
    record_a_fault(recorder)
    recorder.close()
    (bag,) = folder.iterdir()
    assert f"are in {bag}" in capfd.readouterr().err
    assert [each.deserialise().data for each in read_bag(bag)] == ["go", *["fault: ../$(x)"] * 2]


def test_a_disk_that_hangs_neither_blocks_motion_nor_piles_up(node, tmp_path, monkeypatch, capfd):
    responding = threading.Event()
    monkeypatch.setattr(os, "fsync", lambda _: responding.wait(60))
    recorder = FaultRecorder(node, make_config(**{"motion.fault_dir": str(tmp_path)}))
    for _ in range(10):
        record_a_fault(recorder)
    assert not list(tmp_path.rglob("metadata.yaml"))
    responding.set()
    recorder.close()
    assert capfd.readouterr().err.count("is skipped") in (7, 8)
