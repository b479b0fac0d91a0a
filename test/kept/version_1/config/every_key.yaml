/**:
  ros__parameters:
    version: 1
    sim: false
    policy: openvla-oft
    checkpoint: somebody/some-model
    preset: aloha
    options: {unnorm_key: kitchen, chunk: 5, temperature: 0.5}
    device: cuda:1
    server_python: /opt/models/bin/python
    instruction: fold the towel
    dry_run: true
    autostart: false
    image_decoder: cv_bridge
    executor: default
    cameras:
      scene: {topic: /scene/image_raw/compressed, stamp: arrival, latency_s: 0.04, stale_s: 0.6}
      wrist: {topic: wrist/image_raw}
    joint_states:
      arms: {topic: /joint_states, stamp: header, latency_s: 0.002, stale_s: 0.1}
      hand: {topic: /hand/joint_states, joints: [finger], slow_lag_s: 0.07}
    force: {topic: /wrench, stamp: arrival, latency_s: 0.001, stale_s: 0.05, max_force_n: 40, max_torque_nm: 4}
    second_force: {topic: /left/wrench, max_force_n: 30, max_torque_nm: 3}
    arm:
      joints: [shoulder, elbow]
      command_topic: /arm/joint_trajectory
      controller: trajectory
      latency_s: 0.03
      speed_scaling_topic: /speed_scaling
      urdf: robot.urdf
      base_link: base
      tool_link: tool
      joint_limits: joint_limits.yaml
      limit_scale: 0.5
      max_tracking_error: [0.1, 0.2]
      max_first_step: 0.3
      workspace_min_m: [-0.5, -0.5, 0.0]
      workspace_max_m: [0.5, 0.5, 1.0]
      floor_m: 0.02
      home: [0.0, 0.5]
    gripper:
      joint: finger
      action: /hand/gripper_cmd
      open: 0.0
      closed: 0.8
      max_effort: 20
      binary: true
      latency_s: 0.1
    second_arm:
      joints: [left_shoulder, left_elbow]
      command_topic: /left/commands
      controller: forward
      command_rate_hz: 50
      min_position: -1.5
      max_position: [1.5, 1.0]
      max_velocity: 1.0
      max_acceleration: [4.0, 5.0]
      max_jerk: 60
    second_gripper: {joint: left_finger, command_topic: /left/gripper, open: 1.0, closed: 0.0}
    sampling:
      frame_rate_hz: 25
      history: 3
      history_skip: 2
      decision_skip: 4
      action_skip: 1
      chunk_length: 25
      force_window_s: 0.3
      max_wait_s: 0.1
      decision_jitter: 0.2
      jitter_seed: 7
    motion:
      mode: asynchronous
      temporal_ensemble: 0.01
      horizon_s: 0.4
      max_observation_age_s: 2
      heartbeat_timeout_s: 0.3
      max_hold_s: 10
      max_episode_s: 300
      fault_dir: faults
    simulation:
      task: place
      episodes: 4
      seed: 3
      color: red
      target: tray
      light: 0.7
      interpolate_from_desired_state: false
    planner:
      kind: vlm
      checkpoint: somebody/some-planner
      device: cpu
      dtype: bfloat16
      processor: {do_image_splitting: true}
      views: [scene, wrist]
      question: "The task is to {instruction}, and the belt runs at {belt}. Is the way clear?"
      values:
        belt: {topic: /belt/twist, field: linear.x, stale_s: 2}
      vocabulary:
        way: [clear, blocked]
      decoding: free
      period_s: 0.5
      tolerance_s: 0.1
      expires_s: 3
      min_probability: 0.6
      speeds:
        way: {clear: 1.0, blocked: 0.0}
      fallback_speed: 0.25
      instruction: "{instruction}; the way is {way}"
