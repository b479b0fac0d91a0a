import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from vla_ros.policies.compact.cameras import PointingEncoder, grounding_loss
from vla_ros.training.trainer.compact_batches import _shifted

COLORS = np.array([[220, 30, 30], [30, 170, 40], [30, 60, 230], [230, 220, 30]])
CORNERS = np.array([[0, 0], [0, 12], [12, 0], [12, 12]])


def scenes(rng, count):
    """Two squares in each image. Return the images, the word for one of them, and its corner."""
    images = np.empty((count, 16, 16, 3), np.uint8)
    images[:] = rng.integers(110, 150, (count, 1, 1, 3))
    colors, corners = (np.argsort(rng.random((count, 4)), axis=1)[:, :2] for _ in range(2))
    for image, own, places in zip(images, colors, corners, strict=True):
        for color, (top, left) in zip(COLORS[own], CORNERS[places], strict=True):
            image[top : top + 4, left : left + 4] = color
    return torch.tensor(images), torch.eye(4)[colors[:, 0]], CORNERS[corners[:, 0]]


def test_the_grounding_loss_alone_teaches_a_pointer_which_square_a_word_means():
    torch.manual_seed(0)
    rng, encoder = np.random.default_rng(0), PointingEncoder(32, 4, None)
    optimiser = torch.optim.Adam(encoder.parameters(), 0.01)
    for _ in range(80):
        images, words, _ = scenes(rng, 32)
        optimiser.zero_grad()
        grounding_loss(encoder.look(images, words), torch.arange(32)).backward()
        optimiser.step()
    images, words, corners = scenes(rng, 100)
    pointed = encoder(images, words)[:, :4].detach().numpy().reshape(100, 2, 2)
    on_it = (np.abs(pointed - (corners[:, None] / 3 - 2)) < 0.7).all(axis=2)
    assert on_it.any(axis=1).mean() > 0.9


def test_a_view_does_not_depend_on_the_light():
    torch.manual_seed(0)
    encoder = PointingEncoder(32, 4, None)
    images, words, _ = scenes(np.random.default_rng(0), 4)
    images -= images % 2
    torch.testing.assert_close(
        encoder(images // 2, words), encoder(images, words), atol=0.03, rtol=0
    )


@given(seed=st.integers(0, 999))
def test_the_frames_of_an_observation_shift_together_and_by_a_pixel_in_48(seed):
    frames = np.zeros((4, 96, 120, 3), np.uint8)
    frames[:, 40, 50] = 255
    shifted = _shifted(frames, np.array([0, 0, 1, 1]), np.random.default_rng(seed))
    places = np.argwhere(shifted[..., 0])[:, 1:]
    assert places[::2].tolist() == places[1::2].tolist()
    assert np.abs(places - [40, 50]).max() <= 2
