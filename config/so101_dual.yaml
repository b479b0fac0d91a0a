# Two SO-101s, from so_arm101_description's controllers_bringup.launch.py in the namespaces left and
# right, and three USB cameras.
# Copy this file and check the lines marked EDIT. docs/your-robot.md has the steps to a first motion.
# It has not run on hardware, and its latencies are estimates.
/**:
  ros__parameters:
    version: 1
    dry_run: true  # EDIT last: false lets the arms move
    policy: compact  # EDIT
    checkpoint: ""  # EDIT: one that was trained for this robot

    # EDIT: the names are the checkpoint's, and the topics your camera nodes'.
    # usb_cam 0.8.1 stamps its frames up to 1 s early, by another amount at each start. So a frame's
    # time is its arrival, less one period at 30 Hz for the transfer.
    cameras:
      scene:
        topic: scene/image_raw
        stamp: arrival
        latency_s: 0.033
      left_wrist:
        topic: left_wrist/image_raw
        stamp: arrival
        latency_s: 0.033
      right_wrist:
        topic: right_wrist/image_raw
        stamp: arrival
        latency_s: 0.033

    joint_states:
      left:
        topic: left/joint_states
      right:
        topic: right/joint_states

    # Each box is in its own arm's base frame. With the bases 0.4 m apart, these leave 0.1 m between
    # the tools. For a handover, let them overlap.
    arm:
      command_topic: left/joint_trajectory_controller/joint_trajectory
      latency_s: 0.02  # one control cycle
      joints:
        - left/shoulder_pan_joint
        - left/shoulder_lift_joint
        - left/elbow_flex_joint
        - left/wrist_flex_joint
        - left/wrist_roll_joint
      urdf: package://vla_ros/robots/so101_dual.urdf
      limit_scale: 0.25
      max_tracking_error: 0.25  # the servos sag and lag
      base_link: left/base_link
      tool_link: left/gripper_frame_link  # the tip of the fixed jaw
      workspace_min_m: [0.1, -0.15, 0.01]  # EDIT
      workspace_max_m: [0.45, 0.25, 0.35]  # EDIT
      floor_m: 0.01  # EDIT: just above the table
      home: [0.0, -0.5, 0.5, 1.0, 0.0]  # EDIT

    gripper:
      joint: left/gripper_joint
      action: left/gripper_controller/gripper_cmd
      open: 1.0  # radians
      closed: 0.0
      latency_s: 0.02

    second_arm:
      command_topic: right/joint_trajectory_controller/joint_trajectory
      latency_s: 0.02  # one control cycle
      joints:
        - right/shoulder_pan_joint
        - right/shoulder_lift_joint
        - right/elbow_flex_joint
        - right/wrist_flex_joint
        - right/wrist_roll_joint
      urdf: package://vla_ros/robots/so101_dual.urdf
      limit_scale: 0.25
      max_tracking_error: 0.25  # the servos sag and lag
      base_link: right/base_link
      tool_link: right/gripper_frame_link  # the tip of the fixed jaw
      workspace_min_m: [0.1, -0.25, 0.01]  # EDIT
      workspace_max_m: [0.45, 0.15, 0.35]  # EDIT
      floor_m: 0.01  # EDIT: just above the table
      home: [0.0, -0.5, 0.5, 1.0, 0.0]  # EDIT

    second_gripper:
      joint: right/gripper_joint
      action: right/gripper_controller/gripper_cmd
      open: 1.0  # radians
      closed: 0.0
      latency_s: 0.02

    collisions:
      shape_files: [package://vla_ros/robots/so101_dual_shapes.urdf]
      second_base_m: [0.0, -0.4, 0.0]  # EDIT: measure right/base_link from left/base_link
      second_base_rpy: [0.0, 0.0, 0.0]  # EDIT: here both face the same way
      # EDIT: add the wrist cameras, and what is within reach.
      # shapes:
      #   left_camera: {link: left/gripper_link, box_m: [0.04, 0.04, 0.04], position_m: [0.0, 0.05, -0.02]}
      # obstacles:
      #   camera_stand: {cylinder_radius_m: 0.02, cylinder_length_m: 1.0, position_m: [0.5, -0.2, 0.5]}
