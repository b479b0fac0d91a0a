"""motion_node on ros2_control's own controllers, for the tests and benchmarks that need them."""
