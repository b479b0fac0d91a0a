/**:
  ros__parameters:
    version: 1
    use_sim_time: true
    cameras:
      scene: {topic: scene/image_raw}
    joint_states:
      both: {topic: joint_states}
    arm:
      joints: [shoulder, elbow]
      command_topic: left/commands
      controller: forward
      min_position: -3.0
      max_position: 3.0
      max_velocity: 1.0
    force: {topic: left/wrench, max_force_n: 50, max_torque_nm: 5}
    second_arm:
      joints: [slide]
      command_topic: right/commands
      controller: forward
      min_position: -3.0
      max_position: 3.0
      max_velocity: 1.0
    second_force: {topic: right/wrench, max_force_n: 20, max_torque_nm: 2, acts_on: environment}
    sensors:
      efforts: {topic: joint_states, field: effort, joints: [slide, shoulder]}
      pad: {topic: /pad, stamp: arrival, latency_s: 0.02, stale_s: 0.5}
    sampling: {frame_rate_hz: 10, chunk_length: 3}
    simulation: {real_time_factor: 0.5}
