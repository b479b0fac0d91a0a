"""Which repeated images and readings are a frozen sensor's, and which a still scene's."""

import av
import numpy as np
import pytest
import simplejpeg

from vla_ros.contract import Sensor
from vla_ros.inference.frozen_inputs import FrozenInputs
from vla_ros.messages import standard
from vla_ros.messages.inputs import COMPRESSED_IMAGE, IMAGE, timeline_inputs
from vla_ros.timeline import Timeline

from support import sensed
from support.streams import PERIOD, T0, make_config, make_contract

SPEED = 0.5
NOISE = np.random.default_rng(0)


def photograph(_=None):
    return NOISE.integers(100, 110, (48, 48, 3), np.uint8)


def rendered(angle):
    """A bar that moves a pixel for each 0.02 rad, and leaves the view at 0.9 rad."""
    pixels = np.full((48, 48, 3), 80, np.uint8)
    pixels[10:30, round(angle / 0.02) + 3 :][:, :4] = 200
    return pixels


def frozen_from(angle, film):
    held = film(angle)
    return lambda now: film(now) if now < angle else held


def stopped_at(
    film, seconds=3.0, speed=SPEED, jpeg=False, pad=None, first=lambda angle: angle, **overrides
):
    """Return where the first joint was when an input was found frozen. It sets off after 1 s."""
    config = make_config(sensors={"pad": {"topic": "/pad"}}, **overrides)
    contract = make_contract(sensors=[Sensor(name="pad", columns=("x", "y"))])
    timeline = Timeline(contract, config)
    inputs, watch = timeline_inputs(timeline), FrozenInputs(timeline, config)
    for now in range(T0, T0 + int((1 + seconds) * 1e9), PERIOD):
        angle = speed * max((now - T0) / 1e9 - 1, 0)
        timeline.add_joints("/joints", now, "ab", (first(angle), angle - first(angle)), now)
        if pad:
            timeline.add_sample("pad", now, tuple(pad(angle)), now)
        if jpeg:
            fields = {
                "format": "jpeg",
                "data": np.frombuffer(simplejpeg.encode_jpeg(film(angle), 95), np.uint8),
            }
            message = sensed.serialised(
                "", COMPRESSED_IMAGE, now, header=sensed.header(now), **fields
            )
            inputs["/lead"][COMPRESSED_IMAGE](message.data, now)
        else:
            inputs["/lead"][IMAGE](standard.rgb_image("", now, "", film(angle)).data, now)
        if problem := watch.problem():
            assert ("/pad is frozen" if pad else "/lead is frozen") in problem
            return angle
    return None


@pytest.mark.parametrize("jpeg", [False, True])
def test_a_real_camera_that_freezes_is_noticed_within_a_third_of_a_second(jpeg):
    assert 0.5 < stopped_at(frozen_from(0.5, photograph), jpeg=jpeg) < 0.5 + 0.4 * SPEED


def test_so_is_one_that_turns_black_and_one_that_was_frozen_from_the_first():
    assert stopped_at(lambda angle: photograph() * (angle < 0.5)) < 0.5 + 0.4 * SPEED
    assert stopped_at(frozen_from(0, photograph)) < 0.3


def test_a_smooth_photograph_that_was_frozen_from_the_first_is_noticed():
    assert stopped_at(frozen_from(0, lambda _: photograph().repeat(4, axis=1))) < 0.3


def test_a_rendered_camera_that_freezes_on_the_arm_is_noticed():
    assert 0.4 < stopped_at(frozen_from(0.4, rendered)) < 0.7


STILL = {
    "the arm leaves the view": {"film": rendered},
    "the arm is never in view": {"film": lambda _: rendered(0.5)},
    "the tool rolls unseen": {"film": frozen_from(0.4, rendered), "first": lambda a: min(a, 0.4)},
    "the arm is at rest": {"film": frozen_from(0, photograph), "speed": 0},
    "a blank stands in for a camera": {"film": lambda _: 0 * photograph()},
    "a textured simulator": {"film": frozen_from(0, photograph), "use_sim_time": True},
    "may_repeat": {"film": frozen_from(0.5, photograph), "cameras.lead.may_repeat": True},
    "a slow camera's frames repeat": {
        "film": lambda a: np.random.default_rng(int(10 * a)).integers(0, 9, (8, 8, 3), np.uint8)
    },
    "a pad lets go": {"film": photograph, "pad": lambda a: NOISE.normal(1, 1, 2) * (a < 0.5)},
}


@pytest.mark.parametrize("case", STILL)
def test_a_still_scene_is_not_frozen(case):
    assert stopped_at(**STILL[case]) is None


def test_another_sensor_that_freezes_is_noticed():
    pad = frozen_from(0.5, lambda _: NOISE.normal(1, 1, 2))
    assert 0.5 < stopped_at(photograph, pad=pad) < 0.5 + 0.4 * SPEED


def test_a_recorded_wrist_camera_is_not_frozen_even_beside_an_arm_that_never_rests(recordings):
    (path,) = (recordings / "lerobot/v30_so101/videos").glob("*/*/*.mp4")
    with av.open(str(path)) as video:
        frames = (frame.to_ndarray(format="rgb24") for frame in video.decode(video=0))
        assert stopped_at(lambda _: next(frames), seconds=10, speed=0.05) is None
