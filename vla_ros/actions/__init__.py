"""Between a model's conventions and the robot's joint targets."""
