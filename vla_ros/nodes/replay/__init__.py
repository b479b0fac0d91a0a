"""The operator of a replay, and the player for when there is no `ros2 bag play`."""
