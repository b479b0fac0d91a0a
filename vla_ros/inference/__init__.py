"""The policy side of the loop, shared by the node, `eval` and lock step. Knows no ROS or thread."""
