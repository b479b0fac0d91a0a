"""What the server makes of a message, without sockets."""

import pickle
import tracemalloc
from contextlib import suppress

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from openpi_client.image_tools import resize_with_pad
from openpi_client.msgpack_numpy import packb, unpackb
from test_remote_openpi import FAMILIES, as_openpis_examples_send

from vla_ros.contract import Camera
from vla_ros.errors import InputError
from vla_ros.policies.remote.codec import decode, encode
from vla_ros.policies.remote.layouts import OPENPI_PRESETS
from vla_ros.policies.remote.requests import read_request

from support.peers import CONTRACT, observed, plain_request

pytestmark = pytest.mark.live  # some deadlines are a tenth of a second

IMAGE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
SLOTS = np.stack([IMAGE] * 2)
ONE_SLOT = CONTRACT.model_copy(update={"history": 1})
ARRAYS = arrays.arrays(
    st.sampled_from(["u1", "?", "<i2", ">i4", "<f2", ">f4", "<f8"]),
    arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3),
)
VALUES = st.recursive(
    st.none() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.binary(max_size=3) | ARRAYS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["scene", "wrist", "actions", "delay_steps"]), inner)
    ),
    max_leaves=4,
)


def read(request, contract=CONTRACT):
    return read_request(decode(packb(request)), contract, 1 << 20)


def with_scene(image):
    return plain_request(images={"scene": image, "wrist": SLOTS})


def array_map(data, dtype, shape):
    return {b"__ndarray__": True, b"data": data, b"dtype": dtype, b"shape": shape}


@given(ARRAYS)
def test_arrays_pass_between_openpis_codec_and_ours(array):
    for sent in (array, array.T):
        np.testing.assert_array_equal(unpackb(encode({"a": sent}))["a"], sent, strict=True)
        np.testing.assert_array_equal(decode(packb({"a": sent}))["a"], sent, strict=True)


@settings(max_examples=200)
@given(st.sampled_from([*plain_request(), "stamp_ns", "mask", "force", "tare", "underway"]), VALUES)
def test_any_value_under_any_key_is_understood_or_refused(key, value):
    with suppress(InputError):
        observation = read(plain_request() | {key: value})
        assert observation.state.shape == (2, 2)
        assert np.isfinite(observation.state).all()
        assert observation.images["scene"].shape == (2, 12, 16, 3)


@settings(max_examples=300)
@given(st.integers(0, 200), st.binary(min_size=1, max_size=4))
def test_a_damaged_message_is_understood_or_refused(at, damage):
    pixel = np.zeros((2, 1, 1, 3), np.uint8)
    data = packb(plain_request(images={"scene": pixel, "wrist": pixel}))
    with suppress(InputError):
        request = decode(data[:at] + damage + data[at + len(damage) :])
        assert read_request(request, CONTRACT, 1 << 20).state.shape == (2, 2)


@pytest.mark.parametrize(
    "image", [IMAGE, IMAGE[None], IMAGE.transpose(2, 0, 1), IMAGE.astype(int), IMAGE / 255]
)
def test_one_image_of_any_size_and_a_plain_state_fill_every_slot(image):
    observation = read(with_scene(image) | {"state": [1, 2.5], "prompt": b"go"})
    means = IMAGE.reshape(12, 4, 16, 4, 3).mean(axis=(1, 3))  # of each square of 4 by 4 pixels
    # It is halved twice, and each halving rounds.
    np.testing.assert_allclose(observation.images["scene"], np.stack([means] * 2), rtol=0, atol=1)
    assert observation.state.tolist() == [[1, 2.5]] * 2
    assert (observation.instruction, observation.mask.tolist()) == ("go", [True, True])


@pytest.mark.parametrize("key", ["images", "state", "force", "prompt"])
def test_an_input_that_is_absent_is_never_made_up(key):
    without = {name: value for name, value in plain_request().items() if name != key}
    for request in (without, without | {key: None}):
        with pytest.raises(InputError, match=f"'{key}'"):
            read(request)


@pytest.mark.parametrize("preset", FAMILIES)
def test_openpis_layouts_are_refused_by_a_policy_that_reads_force(preset):
    contract = OPENPI_PRESETS[preset].contract
    request = as_openpis_examples_send(preset, observed(contract, width=FAMILIES[preset][0]))
    with pytest.raises(InputError, match="no 'force'"):
        read(request, contract.model_copy(update={"force": CONTRACT.force}))


def test_droids_eight_joint_values_are_not_taken_for_liberos_eight():
    request = as_openpis_examples_send("droid", observed(OPENPI_PRESETS["droid"].contract, width=8))
    with pytest.raises(InputError, match="joint positions, but the policy takes tool_pose"):
        read(request, OPENPI_PRESETS["libero"].contract)


@pytest.mark.parametrize("preset", FAMILIES)
def test_openpis_layouts_are_read(preset):
    contract = OPENPI_PRESETS[preset].contract
    sent = observed(contract, width=FAMILIES[preset][0])
    observation = read(as_openpis_examples_send(preset, sent), contract)
    np.testing.assert_array_equal(observation.state, sent.state)
    for name, slots in sent.images.items():
        expected = resize_with_pad(slots[0], 224, 224)
        np.testing.assert_array_equal(observation.images[name][0], expected)


def test_cameras_are_matched_by_what_they_show_and_never_by_guessing():
    request = {"observation/image": IMAGE, "observation/wrist_image": ~IMAGE}
    request |= {"state": [0, 0], "force": np.zeros((1, 6)), "prompt": "go"}

    def seen_by(*names):
        cameras = tuple(Camera(name=name) for name in names)
        images = read(request, ONE_SLOT.model_copy(update={"cameras": cameras})).images
        return [np.array_equal(slots[0], IMAGE) for slots in images.values()]

    assert seen_by("wrist_cam", "front") == [False, True]
    assert seen_by("image_0", "image_1") == [True, False]
    with pytest.raises(InputError, match="a map 'images' of top, side"):
        seen_by("top", "side")


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (plain_request(images={"scene": IMAGE}), r"scene, wrist, but 'images' has \['scene'\]"),
        (with_scene(IMAGE[..., 0]), r"shape \(48, 64\)"),
        (with_scene(SLOTS[:, :0]), "sides of 1 to 8192"),
        (with_scene(np.stack([IMAGE] * 3)), r"shape \(3, 48, 64, 3\)"),
        (with_scene(SLOTS.astype(float)), "outside 0 to 1"),
        (plain_request(state=[1, 2, 3]), r"shape \(2, 3\), not \(2,\) or \(2, 2\)"),
        (plain_request(state=[1, np.inf]), "NaN or infinity"),
        (plain_request() | {"state": None}, "no 'state'"),
        (plain_request(force=np.full((2, 1, 6), 1e300)), "'force' holds NaN or infinity"),
        (plain_request(prompt="a" * 10_001), "at most 10000"),
        (plain_request(underway={"actions": np.ones((2, 3))}), "underway.actions"),
        (plain_request(underway={"actions": np.ones((2, 2)), "delay_steps": -1}), "delay_steps"),
        (with_scene(array_map(pickle.dumps(1), "|O", [1])), r"dtype '\|O'"),
        (with_scene(array_map(bytes(8), "O,u1", [1])), "dtype"),
        (with_scene(array_map(b"", "|u1", [8000, 8000, 3])), "do not fill"),
        (with_scene(array_map(b"abc", "|u1", [-1, 1, 3])), "do not fill"),
        (plain_request(images={"scene": SLOTS, "wrist": np.tile(SLOTS, (8, 8, 1))}), "limit"),
    ],
)
def test_a_request_that_does_not_fit_is_refused_with_the_reason(request_, message):
    with pytest.raises(InputError, match=message):
        read(request_)


@pytest.mark.parametrize(
    "data",
    [
        b"\xdd\xff\xff\xff\xff",  # a list that claims four billion entries
        b"\xc6\xff\xff\xff\xff",
        b"\x91" * 100_000,
        msgpack.packb({"a": [[[]] * 4000] * 500}),
    ],
    ids=range(4),
)
def test_a_small_message_cannot_take_much_memory(data):
    tracemalloc.start()
    try:
        with pytest.raises(InputError):
            decode(data)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
