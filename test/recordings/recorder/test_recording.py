"""The bag writer, and the rules that cut episodes."""

import threading
import tracemalloc
from contextlib import closing

import numpy as np
import pytest
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader

from vla_ros.messages import standard
from vla_ros.messages.inputs import WRENCH
from vla_ros.recordings.bags import read_bag
from vla_ros.recordings.recorder import spool as spooling
from vla_ros.recordings.recorder.episode_splitter import EpisodeSplitter
from vla_ros.recordings.recorder.pre_roll import pre_roll_ns
from vla_ros.recordings.writer import BagWriter, write_bag

from support.probe import PATIENCE_S
from support.recorded import FORCE_OFFSET, INSTRUCTION, NOISE, OUTCOME, STATE, said
from support.streams import MS, T0, make_config, make_contract

S = 1000 * MS


def test_other_readers_accept_a_bag_and_find_the_state_latched(tmp_path):
    messages = [
        standard.string(STATE, T0, "running"),
        standard.rgb_image("/lead", T0 + 1, "camera", NOISE[0]),
        standard.wrench(FORCE_OFFSET, T0 + 5, "", range(6)),
    ]
    write_bag(bag := tmp_path / "bag", messages)
    with AnyReader([bag]) as reader:  # with the bag's own definitions
        image = [reader.deserialize(data, c.msgtype) for c, _, data in reader.messages()][1]
        kinds = [c.ext.offered_qos_profiles[0].durability.name for c in reader.connections]
        assert (reader.start_time, reader.end_time - 1) == (T0, T0 + 5)
    np.testing.assert_array_equal(image.data, NOISE[0].ravel())
    assert kinds == ["TRANSIENT_LOCAL", "VOLATILE", "TRANSIENT_LOCAL"]
    with (bag / "bag_0.mcap").open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert reader.get_header().profile == "ros2"
        assert [m.metadata for m in reader.iter_metadata()] == [{"vla_ros_format": "1"}]
        found = [(c.topic, s.name, m.log_time, m.data) for s, c, m in reader.iter_messages()]
    assert [standard.Message(*fields) for fields in found] == messages


def test_the_writer_keeps_no_message_in_memory(tmp_path):
    data = standard.wrench("/force", 0, "", range(6)).data
    held = []
    with BagWriter(tmp_path / "bag") as writer:
        tracemalloc.start()
        for second in range(20):
            for sample in range(1000):
                writer.write(standard.Message("/force", WRENCH, second * S + sample, data))
            writer.flush()
            held.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert held[-1] - held[1] < 18 * 2000


def cut(folder, events, seconds, silent=lambda topic, t: False, on_saved=None, **options):
    """Pass (second, topic, text) events through a splitter, among inputs at 20 Hz."""
    messages = [standard.string(topic, T0 + round(t * S), text) for t, topic, text in events]
    for now in range(T0, T0 + seconds * S, 50 * MS):
        inputs = [standard.rgb_image(topic, now, "", NOISE[0, :8]) for topic in ("/lead", "/side")]
        inputs.append(standard.joint_state("/joints", now, "abg", [0, 0, 0]))
        inputs.append(standard.wrench("/force", now, "", [(now - T0) / S, 0, 0, 0, 0, 0]))
        messages += [m for m in inputs if not silent(m.topic, (now - T0) / S)]
    takes, remarks = [], []
    spool = spooling.Spool(folder, on_saved or takes.append)
    with (
        closing(spool),
        closing(EpisodeSplitter(make_config(), spool, remarks.append, **options)) as splitter,
    ):
        for message in sorted(messages, key=lambda message: message.time_ns):
            splitter.add(message)
    return takes, remarks


def test_each_bag_has_its_own_states_a_pre_roll_and_a_tail(tmp_path):
    events = [
        (0, STATE, "idle"),
        (3, STATE, "running"),
        (3.5, STATE, "holding: late"),
        (3.6, "/grip", "first command"),
        (3.7, STATE, "running"),
        (4, STATE, "idle"),
        (4.1, OUTCOME, "success: lifted"),
        (4.2, INSTRUCTION, "again"),
        (4.3, STATE, "running"),
        (5, INSTRUCTION, "and again"),
        (6, STATE, "fault: force"),
        (9, STATE, "running"),
    ]
    takes, _ = cut(tmp_path, events, 10)
    assert [said(take.bag) for take in takes] == [
        ["go", "running", "holding: late", "running", "idle", "success: lifted"],
        ["again", "running", "and again", "fault: force", "fault: force"],
        ["and again", "running", "unknown"],
    ]
    assert [said(take.bag, "/grip") for take in takes] == [["first command"], [], []]
    assert [take.warnings for take in takes[:2]] == [[], []]
    assert takes[2].warnings == ["recording stopped before the episode ended"]
    times = [message.time_ns - T0 for message in read_bag(takes[1].bag, ["/joints"])]
    assert times == list(range(1800 * MS, 6501 * MS, 50 * MS))


def test_an_episode_already_under_way_is_left_out_and_a_silent_input_is_named(tmp_path):
    events = [(0, STATE, "running"), (1, STATE, "idle"), (3, STATE, "running"), (5, STATE, "idle")]
    events += [(6, STATE, "running")]
    (take,), remarks = cut(tmp_path, events, 7, lambda on, t: on == "/side" and t > 4, limit=1)
    assert "already under way" in remarks[0]
    assert take.warnings == ["no message on /side for 1.5 s"]


def test_a_manual_bag_waits_for_its_outcome_with_a_measured_tare_and_the_last_grip(tmp_path):
    events = [(0, "/grip", "held"), (4.01, STATE, "running"), (5, STATE, "idle"), (9, OUTCOME, "x")]
    (take,), _ = cut(tmp_path, events, 10, manual=True)
    assert said(take.bag, "/grip", STATE, OUTCOME) == ["held", "running", "idle", "x"]
    (offset,) = read_bag(take.bag, [FORCE_OFFSET])
    assert offset.deserialise().wrench.force.x == pytest.approx(np.mean([3.85, 3.9, 3.95, 4]))
    assert max(message.time_ns for message in read_bag(take.bag)) == T0 + 5500 * MS


def test_each_bag_has_the_arms_last_description_and_not_a_grippers(tmp_path):
    topic, old, new = "/robot_description", "<joint name='a'/>", "<joint name='a' new='1'/>"
    events = [(0, topic, old), (0.1, topic, "<grip/>"), (3, STATE, "running"), (3.5, topic, new)]
    events += [(4, STATE, "idle"), (8, STATE, "running")]
    takes, _ = cut(tmp_path, events, 9)
    assert [said(take.bag, topic) for take in takes] == [[old, new], [new]]
    assert all(next(read_bag(take.bag)).time_ns >= T0 for take in takes)


def test_a_gripper_that_has_long_been_silent_is_in_the_bag_where_it_was_last_seen(tmp_path):
    spool = spooling.Spool(tmp_path, print)
    with closing(spool), closing(EpisodeSplitter(make_config(), spool, print)) as splitter:
        for tenth in range(100):
            now = T0 + tenth * 100 * MS
            splitter.add(standard.joint_state("/joints", now, "ab", [0, 0]))
            if tenth < 5:
                splitter.add(standard.joint_state("/joints", now, "g", [tenth]))
            if state := {0: "idle", 80: "running", 90: "idle"}.get(tenth):
                splitter.add(standard.string(STATE, now, state))
    joints = [m.deserialise() for m in read_bag(tmp_path / "episode_00000", ["/joints"])]
    assert [each.position[0] for each in joints if each.name == ["g"]] == [4]


def test_times_never_decrease_when_the_clock_is_set_back(tmp_path):
    spool = spooling.Spool(tmp_path, print)
    with closing(spool), closing(EpisodeSplitter(make_config(), spool, print)) as splitter:
        for second, state in ((5, "idle"), (6, "running"), (5.5, "idle")):
            splitter.add(standard.string(STATE, int(second * S), state))
    assert said(tmp_path / "episode_00000", STATE) == ["running", "idle"]


def test_a_simulators_reset_leaves_nothing_of_the_time_before_in_the_next_bag(tmp_path):
    saved = []
    spool = spooling.Spool(tmp_path, saved.append)
    with closing(spool), closing(EpisodeSplitter(make_config(), spool, print)) as splitter:
        for start_s in (50, 0):
            for tenth in range(50):
                now = start_s * S + tenth * 100 * MS
                splitter.add(standard.joint_state("/joints", now, "abg", [start_s, 0, 0]))
                if state := {0: "idle", 30: "running", 48: "idle"}.get(tenth):
                    splitter.add(standard.string(STATE, now, state))
    assert [file.duration_s for file in saved] == pytest.approx([1.8, 1.8])
    joints = list(read_bag(saved[1].bag, ["/joints"]))
    assert {message.deserialise().position[0] for message in joints} == {0}
    assert np.diff([message.time_ns for message in joints]).tolist() == [100 * MS] * (
        len(joints) - 1
    )
    assert said(saved[1].bag) == ["go", "running", "idle", "unknown"]


def test_a_disk_that_stalls_drops_samples_and_says_how_many(tmp_path, monkeypatch):
    monkeypatch.setattr(spooling, "_MAX_WAITING_BYTES", 20_000)
    takes, resume = [], threading.Event()

    def stall(take):
        takes.append(take)
        assert resume.wait(PATIENCE_S)

    close = spooling.Spool.close
    monkeypatch.setattr(spooling.Spool, "close", lambda spool: (resume.set(), close(spool)))
    states = [(2.5, "running"), (2.6, "idle"), (4.01, "running"), (6.01, "idle")]
    cut(tmp_path, [(t, STATE, text) for t, text in states], 7, on_saved=stall)
    take, inputs = takes[1], ["/lead", "/side", "/joints", "/force"]
    kept = [message for message in read_bag(take.bag, inputs) if message.time_ns > T0 + 4010 * MS]
    assert take.dropped == 4 * 50 - len(kept) > 0
    assert f"{take.dropped} messages were dropped" in take.warnings[0]
    assert said(take.bag) == ["go", "running", "idle", "unknown"]


def test_the_pre_roll_covers_a_long_history_in_the_config_or_the_checkpoint(tmp_path):
    make_contract(history=50).save(tmp_path)
    assert pre_roll_ns(make_config(checkpoint="pick")) == 2 * S
    assert pre_roll_ns(make_config(checkpoint=str(tmp_path))) > (49 * 3 + 5) * 40 * MS
    sampling = {"sampling.history": 11, "sampling.force_window_s": 3}
    assert pre_roll_ns(make_config(**sampling)) > 5 * S
