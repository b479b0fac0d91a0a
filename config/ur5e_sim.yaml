# The simulated UR5e cell. For a real arm, start from ur5e.yaml.
# docs/reference/config.md describes every key.
/**:
  ros__parameters:
    version: 1
    sim: true
    policy: compact
    checkpoint: pick

    cameras:
      scene:
        topic: scene/image_raw
      wrist:
        topic: wrist/image_raw

    joint_states:
      arm:
        topic: joint_states

    force:
      topic: force_torque_sensor_broadcaster/wrench
      max_force_n: 80.0
      max_torque_nm: 12.0

    arm:
      command_topic: joint_trajectory_controller/joint_trajectory
      joints:
        - shoulder_pan_joint
        - shoulder_lift_joint
        - elbow_joint
        - wrist_1_joint
        - wrist_2_joint
        - wrist_3_joint
      min_position: [-6.28, -6.28, -3.14, -6.28, -6.28, -6.28]
      max_position: [6.28, 6.28, 3.14, 6.28, 6.28, 6.28]
      max_velocity: 1.5
      max_acceleration: 8.0
      max_jerk: 100.0
      urdf: package://vla_ros/sim/ur5e.urdf
      base_link: base_link
      tool_link: tcp
      workspace_min_m: [0.15, -0.45, 0.0]
      workspace_max_m: [0.8, 0.45, 0.6]
      floor_m: 0.0
      home: [-0.29, -1.67, 2.0, -1.9, -1.57, -1.86]

    gripper:
      joint: finger_joint
      command_topic: gripper_controller/commands
      open: 0.0
      closed: 0.0425
