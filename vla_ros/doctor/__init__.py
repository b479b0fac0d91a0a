"""What is wrong with a robot or a recording, and what cures it. The nodes share these rules."""
