"""Stamped samples in, observations out. Knows no ROS, no torch, no threads and no clock."""

from vla_ros.timeline.frames import Frame
from vla_ros.timeline.observation import Draft, Observation, Snapshot, Underway
from vla_ros.timeline.timeline import Timeline

__all__ = ["Draft", "Frame", "Observation", "Snapshot", "Timeline", "Underway"]
