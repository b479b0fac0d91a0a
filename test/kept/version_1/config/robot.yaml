/**:
  ros__parameters:
    version: 1
    cameras:
      scene: {topic: /scene/image_raw}
      wrist: {topic: /wrist/image_raw}
    joint_states:
      arm: {topic: /joint_states}
    force: {topic: /wrench, max_force_n: 50, max_torque_nm: 5}
    arm:
      joints: [shoulder, elbow]
      command_topic: /arm/joint_trajectory
      urdf: robot.urdf
      joint_limits: joint_limits.yaml
    gripper: {joint: finger, command_topic: /gripper/commands, open: 0.08, closed: 0.0}
    sampling: {frame_rate_hz: 10, chunk_length: 3}
