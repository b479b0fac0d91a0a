"""Thin ROS shells around the parts. Nothing else imports rclpy."""

import os

# With this variable set, importing rclpy loads that middleware for good, before a simulation could
# choose one that stays on this machine. Without it, the choice waits until ROS is initialised.
if _middleware := os.environ.pop("RMW_IMPLEMENTATION", ""):
    try:
        import rclpy.impl.implementation_singleton  # noqa: F401
    finally:
        os.environ["RMW_IMPLEMENTATION"] = _middleware
