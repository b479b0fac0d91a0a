"""Chunks, measurements and the time go in, commands come out. Knows no ROS and no torch."""
