# An SO-101 on so_arm101_description's controllers_bringup.launch.py, and two USB cameras.
# Copy this file and check the lines marked EDIT. docs/your-robot.md has the steps to a first motion.
# It has not run on hardware, and its latencies are estimates.
/**:
  ros__parameters:
    version: 1
    dry_run: true  # EDIT last: false lets the arm move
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
      wrist:
        topic: wrist/image_raw
        stamp: arrival
        latency_s: 0.033

    joint_states:
      arm:
        topic: joint_states

    # There is no force sensor: only max_tracking_error notices a contact.
    arm:
      command_topic: joint_trajectory_controller/joint_trajectory
      latency_s: 0.02  # one control cycle
      joints:
        - shoulder_pan_joint
        - shoulder_lift_joint
        - elbow_flex_joint
        - wrist_flex_joint
        - wrist_roll_joint
      joint_limits: package://vla_ros/robots/so101_joint_limits.yaml
      limit_scale: 0.25
      max_tracking_error: 0.25  # the servos sag and lag
      base_link: base_link
      tool_link: gripper_frame_link  # the tip of the fixed jaw
      workspace_min_m: [0.1, -0.25, 0.01]  # EDIT
      workspace_max_m: [0.45, 0.25, 0.35]  # EDIT
      floor_m: 0.01  # EDIT: just above the table
      home: [0.0, -0.5, 0.5, 1.0, 0.0]  # EDIT

    # For a driver with one controller for all six joints, replace action with the arm's
    # command_topic. If that is a forward controller, also give the arm 'controller: forward'.
    gripper:
      joint: gripper_joint
      action: gripper_controller/gripper_cmd
      open: 1.0  # radians
      closed: 0.0
      latency_s: 0.02

    collisions:
      shape_files: [package://vla_ros/robots/so101_shapes.urdf]
      # EDIT: add the wrist camera, and what is within reach.
      # shapes:
      #   wrist_camera: {link: gripper_link, box_m: [0.04, 0.04, 0.04], position_m: [0.0, 0.05, -0.02]}
      # obstacles:
      #   camera_stand: {cylinder_radius_m: 0.02, cylinder_length_m: 1.0, position_m: [0.5, 0.2, 0.5]}
