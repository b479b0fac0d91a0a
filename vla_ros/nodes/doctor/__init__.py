"""The node of `vla-ros doctor`."""
