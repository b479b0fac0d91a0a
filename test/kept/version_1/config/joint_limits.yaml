joint_limits:
  shoulder: {has_velocity_limits: true, max_velocity: 2, has_acceleration_limits: true, max_acceleration: 20}
  elbow: {has_acceleration_limits: true, max_acceleration: 40}
