"""The robot's file, validated. docs/reference/config.md describes each key."""

from vla_ros.config.arm_setup import ArmSetup
from vla_ros.config.loading import (
    file_parameters,
    load_config,
    load_platform,
    parse_config,
    parse_platform,
    validated,
)
from vla_ros.config.robot import Config, Platform
from vla_ros.config.sections import Sampling, to_ns
from vla_ros.config.streams import CameraStream, ForceStream, JointStream, SensorStream, Stream

__all__ = [
    "ArmSetup",
    "CameraStream",
    "Config",
    "ForceStream",
    "JointStream",
    "Platform",
    "Sampling",
    "SensorStream",
    "Stream",
    "file_parameters",
    "load_config",
    "load_platform",
    "parse_config",
    "parse_platform",
    "to_ns",
    "validated",
]
