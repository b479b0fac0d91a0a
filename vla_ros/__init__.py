"""Vision-language-action policies on a robot arm, over ROS 2."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vla_ros.contract import Contract
    from vla_ros.errors import VlaRosError
    from vla_ros.policies import Policy, load_policy
    from vla_ros.timeline import Observation
    from vla_ros.training.loader.dataset import FrameSkipDataset

__all__ = ["Contract", "FrameSkipDataset", "Observation", "Policy", "VlaRosError", "load_policy"]

# Imported on first use: `ros2 launch` loads this package in a Python that may lack its
# dependencies, and `vla-ros --help` should not wait for them.
_HOMES = {
    "Contract": "contract",
    "FrameSkipDataset": "training.loader.dataset",
    "Observation": "timeline",
    "Policy": "policies",
    "VlaRosError": "errors",
    "load_policy": "policies",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'vla_ros' has no attribute {name!r}")
    from vla_ros.errors import naming_missing_extras

    with naming_missing_extras():
        return getattr(import_module(f"vla_ros.{_HOMES[name]}"), name)
