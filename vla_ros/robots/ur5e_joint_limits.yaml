# The UR5e's ranges and top speed, as in ur_description. Universal Robots gives no acceleration.
joint_limits:
  shoulder_pan_joint:
    has_position_limits: true
    min_position: -6.2831
    max_position: 6.2831
    has_velocity_limits: true
    max_velocity: 3.1415
  shoulder_lift_joint:
    has_position_limits: true
    min_position: -6.2831
    max_position: 6.2831
    has_velocity_limits: true
    max_velocity: 3.1415
  elbow_joint:
    has_position_limits: true
    min_position: -3.1415
    max_position: 3.1415
    has_velocity_limits: true
    max_velocity: 3.1415
  wrist_1_joint:
    has_position_limits: true
    min_position: -6.2831
    max_position: 6.2831
    has_velocity_limits: true
    max_velocity: 3.1415
  wrist_2_joint:
    has_position_limits: true
    min_position: -6.2831
    max_position: 6.2831
    has_velocity_limits: true
    max_velocity: 3.1415
  wrist_3_joint:
    has_position_limits: true
    min_position: -6.2831
    max_position: 6.2831
    has_velocity_limits: true
    max_velocity: 3.1415
  # The Robotiq 2F-85: its range in robotiq_description, and its greatest grip force in N.
  robotiq_85_left_knuckle_joint:
    has_position_limits: true
    min_position: 0.0
    max_position: 0.8
    has_effort_limits: true
    max_effort: 235.0
