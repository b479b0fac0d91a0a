# Put into franka_gripper/config/franka_gripper_node.yaml. The hand counts a grasp as failed, and
# stops squeezing, unless the object's width is this near the goal's. A policy closes to zero.
/**:
  ros__parameters:
    default_grasp_epsilon:
      inner: 0.08
      outer: 0.08
