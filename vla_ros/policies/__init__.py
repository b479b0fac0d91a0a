"""Policies: the interface and its back ends. Imports without ROS, MuJoCo or rosbags."""

from vla_ros.policies.loading import load_policy
from vla_ros.policies.policy import Policy

__all__ = ["Policy", "load_policy"]
