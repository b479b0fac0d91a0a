"""Small bags to train on, of an arm whose motion is a formula, and how a result is judged."""

from types import SimpleNamespace

import numpy as np
import torch
import yaml

from vla_ros import Observation, load_policy
from vla_ros.messages import standard

from support.recorded import ramp, write
from support.streams import make_config


def write_robot(folder):
    rng = np.random.default_rng(0)
    (folder / "bags").mkdir()
    for number in range(3):
        topics = ramp(1.9 + 0.2 * number, instruction="go" + " on" * number)
        topics["lead"] = [
            standard.rgb_image(
                "/lead", m.time_ns, "", rng.integers(256, size=(8, 8, 3), dtype="u1")
            )
            for m in topics["lead"]
        ]
        write(folder / "bags" / str(number), topics)
    parameters = make_config().model_dump(mode="json", exclude_unset=True)
    (folder / "robot.yaml").write_text(
        yaml.safe_dump({"/**": {"ros__parameters": parameters}}, sort_keys=False)
    )
    return SimpleNamespace(bags=folder / "bags", config=folder / "robot.yaml")


def flags(robot, out, settings):
    settings = settings | {"image_size": "{}x{}".format(*settings["image_size"])}
    pairs = [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]
    return ["train", str(robot.bags), f"--config={robot.config}", f"--out={out}", *pairs, "--json"]


def observation(sample):
    images = {name: frames.numpy() for name, frames in sample["images"].items()}
    arrays = {name: sample[name].numpy() for name in ("state", "mask", "force")}
    return Observation(sample["stamp_ns"], sample["instruction"], images, **arrays)


def deployed_loss(out, samples, kind="compact"):
    policy = load_policy(kind, out, device="cpu")
    errors = [
        (s["actions"] - torch.tensor(policy.predict(observation(s))))[s["valid"]] for s in samples
    ]
    return np.abs(np.vstack(errors) / policy.contract.statistics["action"].scale).mean()
