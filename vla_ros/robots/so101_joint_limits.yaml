# The SO-101's ranges, as in so_arm101_description. Its URDF's 10 rad/s is out of the servos' reach:
# feetech_ros2_driver runs them at up to 2400 steps a second, of 4096 in a turn.
joint_limits:
  shoulder_pan_joint:
    has_position_limits: true
    min_position: -1.9198
    max_position: 1.9198
    has_velocity_limits: true
    max_velocity: 3.68
  shoulder_lift_joint:
    has_position_limits: true
    min_position: -1.7453
    max_position: 1.7453
    has_velocity_limits: true
    max_velocity: 3.68
  elbow_flex_joint:
    has_position_limits: true
    min_position: -1.69
    max_position: 1.54
    has_velocity_limits: true
    max_velocity: 3.68
  wrist_flex_joint:
    has_position_limits: true
    min_position: -1.6
    max_position: 1.6
    has_velocity_limits: true
    max_velocity: 3.68
  wrist_roll_joint:
    has_position_limits: true
    min_position: -2.3
    max_position: 2.3
    has_velocity_limits: true
    max_velocity: 3.68
  # As in the maker's so101_new_calib.urdf.
  gripper_joint:
    has_position_limits: true
    min_position: -0.1745
    max_position: 1.7453
