"""The rules, on real bags: each fault is found once, with its cure, and nothing else is."""

import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vla_ros.config import Stream, load_config
from vla_ros.contract import Statistics
from vla_ros.diagnostics import timing
from vla_ros.diagnostics.findings import Finding
from vla_ros.diagnostics.seams import Seams
from vla_ros.doctor import model
from vla_ros.messages import standard
from vla_ros.messages.trajectory import Trajectory
from vla_ros.sim.cell import ARM_JOINTS
from vla_ros.timeline.gaps import missing_share
from vla_ros.timeline.series import Series

from support.examined import (
    PICTURE,
    camera,
    every,
    examine,
    joints,
    problems,
    restamped,
    sound,
    wrenches,
)
from support.recorded import Oracle
from support.streams import MS, PERIOD, T0, make_config, make_contract

NO_MODEL = Finding("checkpoint", "None.", note=True)
POSE = {"a": 0.1, "b": 0.2, "g": 0.0}
SECOND = 1000 * MS
RANDOM = np.random.default_rng(0)


def only(result):
    (problem,) = problems(result)
    return problem


def test_a_sound_bag_has_no_finding_and_gives_its_figures(tmp_path):
    result = examine(tmp_path, sound())
    assert result.findings == []
    assert [round(stream["rate_hz"]) for stream in result.streams] == [25, 25, 100, 200]
    assert result.model["horizon_ms"] == 320
    assert result.images["lead"].shape == (4, 1, 8, 3)


def shifted(offset_ns):
    return lambda messages: restamped(messages, lambda now: now + offset_ns)


def encoded(encoding):
    return lambda messages: [replace(m, data=m.data.replace(b"rgb8", encoding)) for m in messages]


FAULTS = {
    "renamed": (
        "side",
        lambda _: camera("/side/raw"),
        "no message on /side. Did you mean '/side/raw'? Set cameras.side.topic.",
    ),
    "absent": ("force", lambda _: [], "topic: The bag has no message on /force. No other topic"),
    "wrong type": ("force", lambda _: joints(POSE, "/force"), "must be geometry_msgs/msg/WrenchS"),
    "no channel order": ("side", encoded(b"8UC3"), "gives no channel order. Publish one of rgb8"),
    "one frame": ("lead", lambda ms: ms[-1:], "publish reliably"),
    "lossy": ("lead", lambda ms: [m for m in ms if RANDOM.random() < 0.3], "publish reliably"),
    "slow camera": ("lead", lambda ms: ms[::3], "at 8.33 Hz, and the checkpoint expects 25 Hz"),
    "slow joints": ("joints", lambda ms: ms[::10], "10 Hz, below the checkpoint's frame rate"),
    "gap": ("joints", lambda ms: ms[:100] + ms[140:], "rate: /joints fell silent for 410 ms"),
    "stopped": ("side", lambda ms: ms[:25], "rate: /side stopped 3.0 s before the end"),
    "ahead": ("side", shifted(2 * SECOND), "clock: /side is stamped 2.0 s in the future"),
    "behind": ("joints", shifted(-100 * MS), "clock: /joints arrives 100 ms after its stamps"),
    "since boot": ("force", shifted(SECOND - T0), "days in the past, so by another clock"),
    "unstamped": ("lead", lambda ms: restamped(ms, lambda _: 0), "/lead has stamps of zero"),
    "one stamp": ("lead", lambda ms: restamped(ms, lambda _: T0), "99 of 100 stamps on /lead rep"),
    "prefix": (
        "joints",
        lambda _: joints({f"ur_{k}": v for k, v in POSE.items()}),
        "has no joint a, b, g. The driver adds the prefix 'ur_'",
    ),
    "NaN": ("joints", lambda _: joints(POSE | {"b": np.nan}), "no finite position for b."),
    "degrees": ("joints", lambda _: joints(POSE | {"b": -45.0}), "That looks like degrees"),
    "past a limit": ("joints", lambda _: joints(POSE | {"a": 1.2}), "pose: a is at 1.2, outside"),
    "gripper": ("joints", lambda _: joints(POSE | {"g": 0.79}), "Set gripper.open and closed"),
    "mN": (
        "force",
        lambda _: wrenches(lambda now: [0, 0, 9810 + now % 7, 0, 0, 0]),
        "units: /force usually reads a force of 981",
    ),
    "NaN force": ("force", lambda _: wrenches(lambda _: [np.nan] * 6), "are not finite"),
    "noise": (
        "force",
        lambda _: wrenches(lambda _: [*RANDOM.normal(0, 20, 3), 0, 0, 0]),
        "varies at rest by over a third of force.max_force_n",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_one_fault_gives_one_problem_with_a_cure(tmp_path, fault):
    topic, spoil, words = FAULTS[fault]
    topics = sound()
    # The oracle's targets ignore the joints, so with those in degrees its first is far off too.
    config = make_config()
    arm = config.arm.model_copy(update={"max_first_step": (np.inf,)})
    config = config.model_copy(update={"arm": arm})
    result = examine(tmp_path, topics | {topic: spoil(topics[topic])}, config=config)
    assert words in only(result)
    assert all(finding.cure.endswith((".", "?")) for finding in result.findings)


def test_two_time_bases_in_one_bag_are_found_and_stamping_by_arrival_cures_them(tmp_path):
    topics = sound()
    topics["joints"] = restamped(
        topics["joints"], lambda now: now + 37 * SECOND * (now > T0 + 3 * SECOND)
    )
    assert "more than one time base: its stamps shift by 37.0 s" in only(examine(tmp_path, topics))
    cured = make_config(**{"joint_states.arm.stamp": "arrival"})
    assert examine(tmp_path / "cured", topics, config=cured).findings == []


def test_a_recorder_that_stalls_once_is_not_taken_for_a_second_clock(tmp_path):
    topics = sound()
    late = range(T0 + SECOND, T0 + 2 * SECOND)
    topics["side"] = [
        replace(m, time_ns=late.stop) if m.time_ns in late else m for m in topics["side"]
    ]
    assert "rate: /side fell silent for 1.0 s" in only(examine(tmp_path, topics))


def test_streams_that_are_sound_alone_but_never_meet_are_found_by_the_timeline(tmp_path):
    topics = sound()
    topics["side"] = shifted(-200 * MS)(topics["side"])
    config = make_config(**{"sampling.max_wait_s": 0.05})
    problem = only(examine(tmp_path, topics, config=config))
    assert "decisions had no observation: /side has no frame within 30 ms" in problem


def test_a_slow_gripper_on_the_arms_topic_is_a_note_until_it_has_a_lag(tmp_path):
    topics = sound() | {
        "joints": joints({"a": 0.1, "b": 0.2}),
        "hand": joints({"g": 0.0}, period_ns=66 * MS),
    }
    (note,) = examine(tmp_path, topics).findings
    assert note.note
    assert note.text.startswith("g on /joints runs at 15.2 Hz")
    hand = {"joint_states.hand": {"topic": "/joints", "joints": ["g"], "slow_lag_s": 0.07}}
    assert examine(tmp_path / "cured", topics, config=make_config(**hand)).findings == []


def test_a_state_far_from_the_training_data_is_named(tmp_path):
    policy = Oracle()
    trained = Statistics(mean=(0.2, 0.9, 0.04), scale=(0.1, 0.1, 0.04))
    policy.contract = policy.contract.model_copy(update={"statistics": {"state": trained}})
    problem = only(examine(tmp_path, sound(), policy))
    assert "trained on: b is at -0.4 against 0.9 ± 0.1." in problem


def test_a_first_target_that_motion_would_refuse_is_foreseen(tmp_path):
    config = make_config(**{"arm.max_first_step": 0.5})
    problem = only(examine(tmp_path, sound(), Oracle(lambda *_: 0.7), config))
    assert "first target for a is 1.1, and the joint is at 0.392" in problem


@pytest.mark.parametrize(
    ("error", "words"), [(lambda *_: np.nan, "gave nan"), (lambda *_: 1 / 0, "ZeroDivisionError")]
)
def test_a_model_that_fails_is_one_more_problem(tmp_path, error, words):
    result = examine(tmp_path, sound(), Oracle(error))
    assert words in only(result)
    assert list(result.images) == ["lead", "side"]


@pytest.mark.live
def test_a_model_too_slow_for_its_horizon_is_offered_the_synchronous_mode(tmp_path):
    problem = only(examine(tmp_path, sound(), Oracle(lambda *_: time.sleep(0.17) or 0.0)))
    assert "covers 320 ms, so it runs out before the next one comes" in problem
    assert "set motion.mode to synchronous" in problem


def test_the_cure_for_a_slow_model_satisfies_the_rule():
    contract = make_contract()
    assert timing.model_pace(0.08, 0.07, contract, make_config()) is None
    cure = timing.model_pace(2.0, 1.9, contract, make_config()).cure
    assert cure.endswith("motion.mode to synchronous and motion.max_observation_age_s to 3.0.")
    synchronous = {"motion.mode": "synchronous"}
    assert "is dropped" in timing.model_pace(2.0, 1.9, contract, make_config(**synchronous)).text
    cured = make_config(**synchronous, **{"motion.max_observation_age_s": 3.0})
    assert timing.model_pace(2.0, 1.9, contract, cured) is None


def test_without_a_checkpoint_the_robot_is_still_examined_and_its_images_kept(tmp_path):
    config = make_config(policy="nonesuch")
    topics = sound() | {"joints": joints(POSE | {"b": -45.0})}
    result = examine(tmp_path, topics, model.load(config), config)
    assert [problem.partition(":")[0] for problem in problems(result)] == ["units", "checkpoint"]
    np.testing.assert_equal(result.images["side"], PICTURE[None])


def test_a_second_arms_faults_are_given_under_its_own_keys(tmp_path):
    arm = make_config().arm.model_dump() | {"joints": ["c", "d"], "command_topic": "/other"}
    config = make_config(
        second_arm=arm,
        second_gripper={"joint": "h", "command_topic": "/other_grip", "open": 0.08, "closed": 0},
        second_force={"topic": "/other_force", "max_force_n": 50, "max_torque_nm": 5},
    )
    topics = sound() | {"other": joints({"c": 0.0, "d": -1.5, "h": 1.0})}
    force, pose, grip = problems(examine(tmp_path, topics, NO_MODEL, config))
    assert "No other topic could be second_force" in force
    assert "correct second_arm.min_position" in pose
    assert "Set second_gripper.open" in grip


def test_the_workspace_is_checked_with_the_urdf_among_those_in_the_bag(tmp_path):
    from vla_ros.config.robot_files import read_urdf

    config = load_config(overrides={"arm.urdf": ""})
    urdfs = (read_urdf(load_config().arm.urdf), '<robot name="hand"><link name="palm"/></robot>')
    behind = dict(zip(ARM_JOINTS, (3.0, *config.arm.home[1:]), strict=True))
    topics = {
        "joints": joints(behind | {"finger_joint": 0.0}, "/joint_states"),
        "urdfs": [standard.string("/robot_description", T0, text) for text in urdfs],
    }
    found = problems(examine(tmp_path, topics, NO_MODEL, config))
    assert found[-1].startswith("pose: The pose has tcp past arm.workspace_min_m (x = 0.15).")


def test_a_force_that_never_changes_is_noted(tmp_path):
    (note,) = examine(tmp_path, sound() | {"force": wrenches(lambda _: [0.0] * 6)}).findings
    assert note.note
    assert "the force stop will never act" in note.text


def test_a_blank_image_is_noted(tmp_path):
    dark = every(PERIOD, lambda now: standard.rgb_image("/side", now, "", PICTURE // 100))
    (note,) = examine(tmp_path, sound() | {"side": dark}).findings
    assert (note.text, note.note) == ("The image on /side is blank.", True)


@given(st.floats(0, 0.85), st.floats(0, 0.08), st.integers(0, 99))
def test_the_share_of_lost_frames_is_told_from_the_stamps_of_the_rest(share, jitter, seed):
    random = np.random.default_rng(seed)
    kept = np.flatnonzero(random.random(1500) >= share)
    stamps = T0 + ((kept + random.uniform(-jitter, jitter, len(kept))) * PERIOD).astype(np.int64)
    lost = 1 - len(kept) / (kept[-1] - kept[0] + 1)
    assert missing_share(stamps.tolist()) == pytest.approx(lost, abs=0.02)


@given(st.floats(0, 0.5), st.integers(0, 99))
def test_uneven_stamps_are_not_taken_for_loss(jitter, seed):
    offsets = np.random.default_rng(seed).uniform(-jitter, jitter, 300)
    assert (
        missing_share((T0 + ((np.arange(300) + offsets) * PERIOD).astype(np.int64)).tolist()) < 0.1
    )


def test_each_seam_is_measured_where_the_new_chunk_takes_over():
    def chunk(start_ms, offset):
        times_ns = np.arange(1, 6) * 100 * MS
        on_a_line = (start_ms * MS + times_ns) / 1e9
        return Trajectory(
            T0 + start_ms * MS, ("b", "a"), times_ns, np.c_[on_a_line + offset, -on_a_line]
        )

    seams = Seams(make_config())
    for start_ms, offset in (0, 0.0), (130, 0.03), (260, 0.02), (2000, 0.9):
        seams.add(chunk(start_ms, offset), T0 + (start_ms + 150) * MS)
    assert seams.take_figures() == pytest.approx({"seams": 2, "last_seam": 0.01, "peak_seam": 0.03})
    assert seams.take_figures()["peak_seam"] == 0


def test_a_late_stream_is_told_the_setting_that_does_cure_it():
    def problem(**settings):
        series = Series("/late", Stream(topic="/late", **settings), SECOND)
        series.add(T0, None, T0 + 300 * MS)
        return series.problem(T0 + 300 * MS)

    assert "raise its stale_s" in problem(latency_s=0.3)
    assert problem(stale_s=0.4) is None
