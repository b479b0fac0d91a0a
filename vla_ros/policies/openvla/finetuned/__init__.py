"""OpenVLA-OFT as `vla-ros train` makes it: with history, the state and sensor windows."""
