"""Seeded attempts to make the arm collide, judged by MuJoCo. docs/performance.md has the results.

The supervisor and its collision checking are the real ones, with their default margins. The
trajectory controller is our imitation of Jazzy's or Humble's, or a forward one. The arm is the
simulated UR5e, with a lag of 10 to 40 ms and no other dynamics, so it passes through what it meets.

- scene.py: 2 to 10 obstacles, a twin in one scene in five, the limits and the controller. Plates
  are 0.4 to 2 mm thick, rods 1 to 6 mm, and meshes have hollows. 50 scenarios share a scene.
- scenario.py, lines.py: the arm starts where, with open fingers, it is 4 cm from everything. The
  policy heads along a line that MuJoCo has found to pass through the arm itself, its twin, the
  floor or an obstacle. The fingers open and close at random. About when the arm would touch there
  may be a stop, a halt, a force stop, the policy's death, lost commands, a held-up motion_node, or
  a force stop and then back_off. Or the line is the way home.
- contacts.py: the judge. In each control cycle it puts the cell's own model where the arms truly
  are, with every geom made solid, and asks MuJoCo for contacts.

One contact is allowed. In half of the scenes the config leaves `touch_links` at its default, and
there the fingers may touch the floor. In the others nothing may touch anything.
"""
