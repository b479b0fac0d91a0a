"""Work in strips and bands gives what the libraries give for the whole image."""

import io
import multiprocessing

import numpy as np
import pytest
import simplejpeg
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from vla_ros.policies.openvla import images, resampling

from support.vectors import CPU

SIZES = st.tuples(st.integers(1, 700), st.integers(1, 90))


def noise(size):
    return np.random.default_rng(size).integers(0, 256, (*size, 3), dtype=np.uint8)


def rows_first(image, method):
    """As upstream's Pillow resizes. From version 13 on, it takes a tall image's columns first."""
    return image.resize((224, image.height), method).resize((224, 224), method)


def jpeg(pixels, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", **options)
    return file


@pytest.fixture(scope="module", autouse=True)
def as_on_many_cores():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(images, "_THREADS", 8)
        yield


@settings(max_examples=25)
@given(SIZES)
@example((480, 640))
@example((337, 3))
def test_strips_change_no_pixel(size):
    pixels = noise(size)
    whole = jpeg(pixels, quality=95, subsampling=2).getvalue()
    expected = simplejpeg.decode_jpeg(whole, "RGB", fastdct=True, fastupsample=False)
    np.testing.assert_array_equal(images.jpeg_round_trip(pixels), expected)

    expected = rows_first(Image.fromarray(pixels), Image.Resampling.BICUBIC)
    np.testing.assert_array_equal(images.prepare(pixels, "plain", CPU), expected)

    resized = np.array(rows_first(Image.open(jpeg(pixels)), Image.Resampling.LANCZOS))
    kept = torch.tensor(resized[12:213, 12:213]).permute(2, 0, 1).contiguous()[None] / 255
    expected = torch.nn.functional.interpolate(kept, 224, mode="bilinear", antialias=True) * 255
    assert images.prepare(pixels, "verl", CPU).equal(expected[0].byte().permute(1, 2, 0))


@settings(max_examples=25)
@given(SIZES)
@example((224, 224))
@example((1080, 50))
def test_lanczos_in_bands_is_pillows_on_floats(size):
    pixels = noise(size)
    green = Image.fromarray(pixels[..., 1].astype(np.float32))
    expected = np.array(green.resize((224, 224), Image.Resampling.LANCZOS)).clip(0, 255)
    found = resampling.lanczos_resize(torch.from_numpy(pixels))[..., 1].numpy()
    assert np.abs(found - expected).max() <= 0.501


@pytest.mark.parametrize("pipeline", ["plain", "resize", "crop", "verl"])
def test_the_host_never_waits_for_the_device(pipeline):
    # Tensors on the meta device hold no values: a read, or a tensor left on the CPU, raises.
    prepared = images.prepare(noise((480, 640)), pipeline, torch.device("meta"))
    assert (prepared.shape, prepared.dtype, prepared.is_meta) == ((224, 224, 3), torch.uint8, True)


def test_a_forked_process_gets_threads_of_its_own():
    pixels = noise((480, 64))
    images.jpeg_round_trip(pixels)
    child = multiprocessing.get_context("fork").Process(
        target=images.jpeg_round_trip, args=[pixels]
    )
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0
