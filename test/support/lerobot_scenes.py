"""Small LeRobot policies as fixtures, and observations to compare them on. Needs LeRobot."""

import shutil

import numpy as np
import pytest
import torch
from lerobot.configs import RTCAttentionSchedule
from lerobot.policies.rtc import RTCConfig

from vla_ros import Observation, load_policy

from support import lerobot_files as so101
from support.lerobot_files import CAMERAS, DEGREES, STOCK
from support.lerobot_models import Reference, save_policy, save_small_vlm

TASK = "pick up the red block"
TO_RADIANS = np.array([np.pi / 180] * 5 + [1])


@pytest.fixture(scope="session")
def vlm(tmp_path_factory):
    try:
        return save_small_vlm(tmp_path_factory.mktemp("vlm"))
    except OSError as error:
        pytest.skip(f"SmolVLM's tokenizer cannot be downloaded: {error}")


@pytest.fixture(scope="session")
def act(tmp_path_factory):
    return save_policy(tmp_path_factory.mktemp("act"), "act")


@pytest.fixture(scope="session")
def diffusion(tmp_path_factory):
    return save_policy(tmp_path_factory.mktemp("diffusion"), "diffusion")


@pytest.fixture(scope="session")
def smolvla(tmp_path_factory, vlm):
    return save_policy(tmp_path_factory.mktemp("smolvla"), "smolvla", vlm_model_name=vlm)


@pytest.fixture
def copied(act, tmp_path):
    return shutil.copytree(act, tmp_path / "copy")


def load(folder, **options):
    return load_policy("lerobot", folder, device="cpu", options=STOCK | options)


def scene(policy, seed=0):
    """Return an observation in radians, and its frames as LeRobot's robot would give them."""
    random, slots = np.random.default_rng(seed), policy.contract.history
    lead = policy.contract.cameras[0]
    shape = (slots, lead.height or so101.HEIGHT, lead.width or so101.WIDTH, 3)
    images = {name: random.integers(0, 256, shape, np.uint8) for name in CAMERAS}
    state = random.normal(DEGREES, 10, (slots, 6)).astype(np.float32)
    frames = [
        {"observation.state": state[i], **{f"observation.images.{n}": images[n][i] for n in images}}
        for i in range(slots)
    ]
    return Observation(0, TASK, images, state * TO_RADIANS, np.ones(slots, bool)), frames


def predict(policy, observation, seed=1):
    torch.manual_seed(seed)
    return policy.predict(observation)


def assert_same(ours, theirs):
    """`theirs` is in degrees."""
    print(f"largest difference: {np.abs(ours / TO_RADIANS - theirs).max():.2g} degrees")
    np.testing.assert_allclose(ours / TO_RADIANS, theirs, rtol=0, atol=1e-4)


def guided(folder, frame, left, delay, horizon):
    """LeRobot's own real-time chunking. `left` makes the leftovers in the model's space."""
    reference = Reference(folder)
    schedule = RTCAttentionSchedule.EXP
    reference.policy.config.rtc_config = RTCConfig(prefix_attention_schedule=schedule)
    reference.policy.init_rtc_processor()
    leftovers, batch = left(reference), reference.batch(frame, TASK)
    torch.manual_seed(2)
    chunk = reference.policy.predict_action_chunk(
        batch, prev_chunk_left_over=leftovers, inference_delay=delay, execution_horizon=horizon
    )
    return reference.after(chunk)[0].numpy()
