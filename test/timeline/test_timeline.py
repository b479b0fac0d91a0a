from dataclasses import replace

import cv2
import numpy as np
import pytest

from vla_ros.contract import Camera, Force
from vla_ros.errors import ConfigError
from vla_ros.timeline import Frame, Timeline

from support.streams import (
    MS,
    PERIOD,
    T0,
    Event,
    deliver,
    frame_times,
    make_config,
    make_contract,
    make_timeline,
    observe,
    seconds,
    snapshots,
    stream,
    world,
)

T = T0 + 20 * PERIOD
MEAN, DEVIATION, MINIMUM, MAXIMUM, LAST = range(5)


def without(events, *stamps):
    return [event for event in events if event.stamp_ns not in stamps]


def test_history_takes_every_third_frame_and_decisions_every_second():
    observations = observe(world())
    assert frame_times(observations[T]) == [T - age * PERIOD for age in (9, 6, 3, 0)]
    assert observations[T].mask.all()
    assert set(np.diff(list(observations))) == {2 * PERIOD}


def test_every_stream_is_read_at_the_frames_times():
    observation = observe(world())[T]
    times = frame_times(observation)
    assert frame_times(observation, "side") == [time + 11 * MS for time in times]
    expected = [[seconds(time), -2 * seconds(time)] for time in times]
    np.testing.assert_allclose(observation.state, expected, atol=1e-12)


def test_of_two_equally_near_frames_the_earlier_is_taken():
    observation = observe(world(side_phase=PERIOD // 2))[T]
    assert frame_times(observation, "side")[-1] == T - PERIOD // 2


def test_slots_before_the_first_frame_repeat_a_neighbour_and_are_masked():
    observation = observe(world())[T0 + 4 * PERIOD]
    assert observation.mask.tolist() == [False, False, True, True]
    assert frame_times(observation) == [T0 + n * PERIOD for n in (1, 1, 1, 4)]


def test_a_force_window_excludes_its_start_and_includes_its_end():
    force = observe(world())[T].force[:, :, 1]
    for slot, age in enumerate((9, 6, 3, 0)):
        end = seconds(T - age * PERIOD)
        ramp = np.linspace(end - 0.198, end, 100)  # five periods at 500 Hz
        expected = [ramp.mean(), ramp.std(), ramp[0], end, end]
        np.testing.assert_allclose(force[slot], expected, atol=1e-6)


def test_a_look_ahead_is_waited_for():
    contract = make_contract(force=Force(lookahead_ns=150 * MS, features=("last",)))
    force = observe(world(), make_timeline(contract))[T].force
    assert force[-1, 0, 1] == pytest.approx(seconds(T + 150 * MS))


def test_without_a_given_tare_the_mean_before_the_first_decision_is_used_and_reported():
    observation = observe(world(), Timeline(make_contract(), make_config()))[T]
    assert observation.tare[1] == pytest.approx(-0.099)
    assert observation.force[-1, LAST, 1] == pytest.approx(seconds(T) + 0.099)


def test_only_frames_that_are_used_are_decoded_and_each_once():
    decoded = []
    contract = make_contract(history=2, history_skip=4, decision_skip=4)
    closed = snapshots(world(), make_timeline(contract), decoded)
    assert decoded == []
    for snapshot in closed:
        snapshot.observation()
    assert len(decoded) == len(set(decoded)) == 2 * len(closed)


def test_joints_come_by_name_from_publishers_with_their_own_rates():
    topics = world()
    topics["/joints"] = [
        replace(event, value={name: gain * seconds(event.stamp_ns), "unknown": float("nan")})
        for name, gain, period, delay in (("a", 1, 3, 20), ("b", -2, 17, 0))
        for event in stream("/joints", period * MS, delay_ns=delay * MS)
    ]
    np.testing.assert_allclose(observe(topics)[T].state[-1], [0.8, -1.6])


def test_a_slow_stream_is_not_awaited_and_is_read_a_lag_earlier():
    slow = {"topic": "/hand", "joints": ["g"], "slow_lag_s": 0.1}
    timeline = make_timeline(
        make_contract(state_joints=("a", "b", "g")), make_config(**{"joint_states.hand": slow})
    )
    topics = world()
    topics["/hand"] = [
        replace(event, value={"g": seconds(event.stamp_ns)})
        for event in stream("/hand", 66 * MS, delay_ns=50 * MS)
    ]
    early = {t: [e for e in events if e.arrival_ns <= T + 11 * MS] for t, events in topics.items()}
    assert observe(early, timeline)[T].state[-1, 2] == pytest.approx(0.66)


def test_joint_streams_with_different_timing_must_say_which_joints_they_supply():
    config = make_config(**{"joint_states.hand": {"topic": "/hand", "slow_lag_s": 0.1}})
    with pytest.raises(ConfigError, match="List under 'joints'"):
        make_timeline(config=config)


def test_a_configured_latency_moves_a_stream_back():
    config = make_config(**{"joint_states.arm.latency_s": 0.02})
    assert observe(world(), make_timeline(config=config))[T].state[-1, 0] == pytest.approx(0.82)


def test_a_stream_with_useless_stamps_can_go_by_arrival():
    topics = world()
    topics["/joints"] = [
        Event("/joints", 0, event.arrival_ns, {"a": seconds(event.arrival_ns), "b": 0.0})
        for event in topics["/joints"]
    ]
    timeline = make_timeline()
    assert observe(topics, timeline) == {}
    assert "stamps do not advance" in timeline.problem(T0 + 2000 * MS)
    config = make_config(**{"joint_states.arm.stamp": "arrival"})
    assert observe(topics, make_timeline(config=config))[T].state[-1, 0] == pytest.approx(0.8)


@pytest.mark.parametrize("topic", ["/lead", "/side", "/joints", "/force"])
def test_a_missing_or_stale_stream_gives_no_observation_and_is_named(topic):
    topics, timeline = world(), make_timeline()
    end = T0 + 2000 * MS
    assert observe({**topics, topic: []}, timeline) == {}
    assert timeline.problem(end) == f"no message on {topic}"

    timeline = make_timeline()
    cut = [event for event in topics[topic] if event.stamp_ns < T]
    assert max(observe({**topics, topic: cut}, timeline)) <= T + 250 * MS
    assert f"{topic} is stale" in timeline.problem(end)


def test_a_missing_joint_is_named_with_the_nearest_published_one():
    timeline = make_timeline(make_contract(state_joints=("a", "b", "wrist_3_joint")))
    topics = world()
    named = {"a": 0, "b": 0, "ur_wrist_3_joint": 0}
    topics["/joints"] = [replace(event, value=named) for event in topics["/joints"]]
    assert observe(topics, timeline) == {}
    expected = "/joints has no joint 'wrist_3_joint'. Did you mean 'ur_wrist_3_joint'?"
    assert timeline.problem(T0 + 2000 * MS).startswith(expected)


def test_a_camera_that_is_always_too_late_is_named():
    topics, timeline = world(), make_timeline()
    topics["/side"] = stream("/side", PERIOD, 1.6, delay_ns=400 * MS)
    assert observe(topics, timeline) == {}
    assert "max_wait_s" in timeline.problem(T0 + 2000 * MS)


def test_late_samples_are_inserted_and_hopeless_ones_counted():
    topics, timeline = world(), make_timeline()
    late = T - 3 * PERIOD
    topics["/lead"] = [
        *without(topics["/lead"], late),
        Event("/lead", late, T - MS),
        Event("/lead", late, T),
        Event("/lead", T0 - 5000 * MS, T),
        Event("/lead", T + 3_600_000 * MS, T),
    ]
    observations = observe(topics, timeline)
    assert frame_times(observations[T])[2] == late
    assert timeline.reports(T)[0].dropped == 3
    assert list(observations) == list(observe(world()))


def test_values_that_are_not_finite_never_reach_an_observation():
    topics, nan = world(), float("nan")
    topics["/force"].append(Event("/force", T - MS, T, (nan,) * 6))
    topics["/joints"].append(Event("/joints", T, T, {"a": nan, "b": float("inf")}))
    observation = observe(topics)[T]
    assert np.isfinite(observation.force).all()
    assert np.isfinite(observation.state).all()


def test_a_looped_bag_starts_afresh():
    timeline = make_timeline()
    first, second = observe(world(), timeline), observe(world(), timeline)
    assert list(first) == list(second)
    assert second[T0].mask.tolist() == [False, False, False, True]


def test_buffers_do_not_grow():
    timeline = make_timeline()
    for event in stream("/force", 2 * MS, seconds=60):
        deliver(timeline, event)
    assert len(timeline.forces["force"].times) < 1000


def test_a_lead_frame_that_arrives_stale_is_no_decision():
    topics = world()
    topics["/lead"] = stream("/lead", PERIOD, 1.0, delay_ns=700 * MS)
    assert observe(topics) == {}


def test_a_slot_with_no_force_is_masked():
    topics = world()
    topics["/force"] = [event for event in topics["/force"] if event.stamp_ns > T - 8 * PERIOD]
    assert observe(topics)[T].mask.tolist() == [False, True, True, True]


@pytest.mark.parametrize("shape", [(480, 640), (1080, 1920), (481, 641), (100, 2000)])
def test_a_frame_is_averaged_down_to_the_contracts_size(shape):
    rows, columns = np.indices(shape) + 0.5
    checks = (rows + columns) % 2  # finer than any output pixel, so it must come out grey
    image = (255 * np.stack([rows / shape[0], columns / shape[1], checks], axis=2)).round()
    pixels = Frame(lambda: image.astype(np.uint8)).pixels(Camera(name="c", width=96, height=64))
    rows, columns = np.indices((64, 96)) + 0.5
    expected = 255 * np.stack([rows / 64, columns / 96, 0.5 + 0 * rows], axis=2)
    np.testing.assert_allclose(pixels, expected, atol=2)


@pytest.mark.parametrize("shape", [(480, 640), (720, 1280), (1080, 1920), (600, 513)])
@pytest.mark.parametrize("side", [64, 96, 128, 224, 256])
def test_resizing_in_steps_is_close_to_the_exact_average(shape, side):
    patches = np.random.default_rng(0).integers(256, size=(37, 49, 3), dtype=np.uint8)
    image = cv2.resize(patches, shape[::-1], interpolation=cv2.INTER_CUBIC)
    exact = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA).astype(float)
    pixels = Frame(image.copy).pixels(Camera(name="c", width=side, height=side))
    assert np.sqrt(np.mean((pixels - exact) ** 2)) < 3
