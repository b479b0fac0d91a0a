# Add to your driver's controller parameters, under the name of its trajectory controller (UR's is
# scaled_joint_trajectory_controller up to Kilted, Franka's fr3_arm_controller). Without it, each new
# trajectory starts from the measured state, and pulls the reference back by the tracking error.
joint_trajectory_controller:
  ros__parameters:
    interpolate_from_desired_state: true
    # On Humble, in place of the line above:
    # open_loop_control: true
