"""The kept samples, and how each is read. test/kept/README.md says what they are."""

import hashlib
from pathlib import Path

import numpy as np

from vla_ros import Observation
from vla_ros.recordings.bags import open_bag

KEPT = Path(__file__).parents[1] / "kept"
FIRST = KEPT / "version_1"
ROBOT = FIRST / "config/robot.yaml"
BAG = FIRST / "recorded/episode_00000"
FAULT_BAG = FIRST / "faults/fault_2026-01-02_03-04-05_000006"
SECOND = KEPT / "version_2"
SENSED_ROBOT = SECOND / "config/robot.yaml"
SENSED_BAG = SECOND / "recorded/episode_00000"

RUN = {"steps": 4, "batch_size": 4, "image_size": 16, "save_every": 2, "device": "cpu"}
NARROW = {"task_width": 2, "channels": 4, "hidden_width": 8}
FINE_TUNED = KEPT / "fine_tuned_1"
FINE_TUNING = {"policy": "openvla-oft", "lora_rank": 1, "learning_rate": 0.02, **RUN}


def ramp(*shape):
    return np.arange(np.prod(shape)).reshape(shape)


def fixed_observation():
    pixels = ramp(2, 16, 16, 3) ** 2
    return Observation(
        stamp_ns=0,
        instruction="press the button",
        images={"scene": (pixels % 251).astype(np.uint8), "wrist": (pixels % 83).astype(np.uint8)},
        state=ramp(2, 3) / 50,
        mask=np.ones(2, bool),
        force=(ramp(2, 5, 6) / 20).astype(np.float32),
    )


def bag_contents(path):
    """Return each topic's type and count, and a digest of every message's time and bytes."""
    digest = hashlib.sha256()
    with open_bag(path) as bag:
        for message in bag.messages():
            digest.update(f"{message.topic} {message.time_ns} ".encode() + message.data)
    topics = {topic.name: [topic.type, topic.count] for topic in bag.topics}
    return {"topics": topics, "sha256": digest.hexdigest(), "warnings": bag.warnings}


def as_samples(dataset):
    """Return what a dataset serves, as JSON: its size, and its middle sample."""
    sample = dataset[len(dataset) // 2]
    return {
        "steps": len(dataset),
        "instructions": dataset.instructions,
        "brightness": [images.float().mean().item() for images in sample["images"].values()],
        **{key: sample[key].tolist() for key in ("state", "force", "actions")},
    }


def sensed_observation():
    """For the checkpoint of `SECOND`. No two of its sensors' values are alike."""
    return Observation(
        stamp_ns=0,
        instruction="press the button",
        images={"scene": (ramp(2, 16, 16, 3) ** 2 % 251).astype(np.uint8)},
        state=ramp(2, 3) / 50,
        mask=np.ones(2, bool),
        force=np.float32(ramp(2, 5, 6) / 20),
        sensors={
            "second_force": np.float32(-0.01 - ramp(2, 5, 6) / 10),
            "efforts": np.float32(12 + ramp(2, 5, 2) / 4),
            "pad": np.float32(3.001 + ramp(2, 5, 3) / 8),
        },
    )
