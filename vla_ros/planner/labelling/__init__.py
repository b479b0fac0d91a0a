"""Makes a labelled set from bags, with answers that follow from the gripper, force or outcome."""
