"""Starts the nodes. Needs only PyYAML, because launch files import it from ROS's own Python."""
