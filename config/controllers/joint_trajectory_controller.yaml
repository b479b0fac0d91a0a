# Add to your driver's controller parameters, under the name of its trajectory controller (UR's is
# scaled_joint_trajectory_controller up to Kilted, Franka's fr3_arm_controller). motion_node refuses
# to start while one of these is wrong. A controller ignores those that it does not have.
joint_trajectory_controller:
  ros__parameters:
    # Or a trajectory starts from the measured state, and pulls the command back by the arm's lag.
    interpolate_from_desired_state: true
    # On Humble, in place of the line above:
    # open_loop_control: true

    # After Kilted. Or the controller plays a trajectory that began in the past from its beginning.
    allow_trajectory_replacement: false
