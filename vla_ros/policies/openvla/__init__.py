"""OpenVLA, OpenVLA-OFT and the discrete variant that verl trains, from their published files."""
