"""The node of `vla-ros record`."""
