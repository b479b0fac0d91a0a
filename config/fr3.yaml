# A Franka FR3 with its hand, on franka_ros2 with fr3_arm_controller, and two RealSense cameras.
# Copy this file and check the lines marked EDIT. docs/your-robot.md has the steps to a first motion.
# It has not run on hardware, and its latencies are estimates.
/**:
  ros__parameters:
    version: 1
    dry_run: true  # EDIT last: false lets the arm move
    policy: compact  # EDIT
    checkpoint: ""  # EDIT: one that was trained for this robot

    # EDIT: the names are the checkpoint's. A topic is <camera_namespace>/<camera_name>/color/...
    cameras:
      scene:
        topic: camera/scene/color/image_raw
        latency_s: 0.0  # the driver stamps the frame's own time
      wrist:
        topic: camera/wrist/color/image_raw
        latency_s: 0.0

    # Not /joint_states, which is a 30 Hz merge of these two.
    joint_states:
      arm:
        topic: franka/joint_states
      hand:
        topic: franka_gripper/joint_states
        joints: [fr3_finger_joint1]
        slow_lag_s: 0.1  # it comes at 15 Hz
        stale_s: 0.5

    # An estimate from the joint torques, which drifts with the pose.
    force:
      topic: franka_robot_state_broadcaster/external_wrench_in_stiffness_frame
      acts_on: environment  # the reverse of a wrist sensor's sign
      zero_is_invalid: true  # near a singularity the robot has no estimate, and sends zeros
      # The robot takes off the payload that is set on it. `vla-ros payload` shows what is left.
      max_force_n: 25.0
      max_torque_nm: 6.0

    arm:
      command_topic: fr3_arm_controller/joint_trajectory
      latency_s: 0.0
      joints: [fr3_joint1, fr3_joint2, fr3_joint3, fr3_joint4, fr3_joint5, fr3_joint6, fr3_joint7]
      joint_limits: package://vla_ros/robots/fr3_joint_limits.yaml
      limit_scale: 0.25
      base_link: fr3_link0
      tool_link: fr3_hand_tcp  # between the fingertips
      workspace_min_m: [0.25, -0.4, 0.02]  # EDIT
      workspace_max_m: [0.75, 0.4, 0.7]  # EDIT
      floor_m: 0.02  # EDIT: just above the table
      home: [0.0, -0.785, 0.0, -2.356, 0.0, 1.571, 0.785]  # EDIT

    # The hand also needs controllers/franka_gripper.yaml, or it lets go of what it grasps.
    gripper:
      joint: fr3_finger_joint1
      action: franka_gripper/gripper_action
      open: 0.039  # metres for each finger; the hand refuses more than it measured in homing
      closed: 0.0
      silent_at_rest: false  # its driver never stops publishing, so silence holds the arm
      max_effort: 40.0
      binary: true  # each goal is a whole grasp or move, so the hand cannot follow a path
      latency_s: 0.0

    collisions:
      shape_files: [package://vla_ros/robots/fr3_shapes.urdf]
      # EDIT: add the wrist camera, and what is within reach.
      # shapes:
      #   wrist_camera: {link: fr3_hand, box_m: [0.04, 0.1, 0.04], position_m: [0.06, 0.0, 0.03]}
      # obstacles:
      #   camera_stand: {cylinder_radius_m: 0.02, cylinder_length_m: 1.0, position_m: [0.9, 0.3, 0.5]}
