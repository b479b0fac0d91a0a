"""sim_node, and the video recorder that watches it."""
