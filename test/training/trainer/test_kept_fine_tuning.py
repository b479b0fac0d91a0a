"""A stored fine-tuned checkpoint acts as it did, and its unfinished run ends in it."""

import json
import shutil

import numpy as np
import pytest

from vla_ros import VlaRosError, load_policy
from vla_ros.training.trainer.train import train

from support.kept import FINE_TUNED, FINE_TUNING, SENSED_BAG, SENSED_ROBOT, sensed_observation

EXPECTED = json.loads((FINE_TUNED / "expected.json").read_text())


def actions(folder, base):
    policy = load_policy("openvla-oft", folder, device="cpu", options={"base": str(base)})
    return policy.predict(sensed_observation())


def test_the_checkpoint_gives_the_same_actions(tiny_openvla):
    found = actions(FINE_TUNED / "checkpoint", tiny_openvla)
    np.testing.assert_allclose(found, EXPECTED["actions"], atol=1e-5)


def test_the_unfinished_run_goes_on_to_that_checkpoint(tiny_openvla, tmp_path):
    out = shutil.copytree(FINE_TUNED / "unfinished_run", tmp_path / "run")
    settings = FINE_TUNING | {"init": tiny_openvla, "cache_dir": tmp_path / "cache"}
    train(SENSED_BAG, out, SENSED_ROBOT, **settings)
    np.testing.assert_allclose(actions(out, tiny_openvla), EXPECTED["actions"], atol=1e-4)


def test_a_later_version_is_refused(tiny_openvla, tmp_path):
    folder = shutil.copytree(FINE_TUNED / "checkpoint", tmp_path / "later")
    (folder / "finetune.json").write_text('{"version": 9}')
    with pytest.raises(VlaRosError, match="has version 9, but this release reads only up to 1"):
        actions(folder, tiny_openvla)
