"""A simulated UR5e cell in MuJoCo: physics, cameras, controller, the task and its expert."""
