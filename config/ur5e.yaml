# A UR5e on ur_robot_driver, with a Robotiq 2F-85 on ros2_robotiq_gripper and two RealSense cameras.
# Start the gripper with vla_ros's robotiq.launch.py: its own launch file clashes with the arm's.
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

    joint_states:
      arm:
        topic: joint_states  # the gripper's driver publishes here too

    force:
      topic: force_torque_sensor_broadcaster/wrench
      # The robot takes off the payload that is set on it. `vla-ros payload` shows what is left.
      max_force_n: 40.0
      max_torque_nm: 6.0

    arm:
      # EDIT on Lyrical and later: joint_trajectory_controller/joint_trajectory
      command_topic: scaled_joint_trajectory_controller/joint_trajectory
      speed_scaling_topic: speed_scaling_state_broadcaster/speed_scaling
      latency_s: 0.03  # the driver's servoj_lookahead_time
      joints:
        - shoulder_pan_joint
        - shoulder_lift_joint
        - elbow_joint
        - wrist_1_joint
        - wrist_2_joint
        - wrist_3_joint
      joint_limits: package://vla_ros/robots/ur5e_joint_limits.yaml
      limit_scale: 0.25
      base_link: base_link
      tool_link: tool0  # the flange: the fingertips are about 0.18 m further out
      workspace_min_m: [0.2, -0.4, 0.2]  # EDIT
      workspace_max_m: [0.75, 0.4, 0.7]  # EDIT
      floor_m: 0.0  # EDIT: the table
      home: [0.0, -1.571, 1.571, -1.571, -1.571, 0.0]  # EDIT

    gripper:
      joint: robotiq_85_left_knuckle_joint
      action: robotiq_gripper_controller/gripper_cmd
      open: 0.0  # radians
      closed: 0.7929
      silent_at_rest: false  # its driver never stops publishing, so silence holds the arm
      max_effort: 50.0  # newtons. On Humble it is ignored, and the gripper uses half its force
      latency_s: 0.01  # one cycle of the serial link

    collisions:
      shape_files: [package://vla_ros/robots/ur5e_shapes.urdf]
      # The driver's URDF ends at the flange. These hold the 2F-85 and its coupling, open or closed,
      # and turned any way on the flange. EDIT: add the wrist camera.
      shapes:
        gripper_body:
          link: tool0
          cylinder_radius_m: 0.043
          cylinder_length_m: 0.054
          position_m: [0.0, 0.0, 0.023]
        gripper_knuckles:
          link: tool0
          cylinder_radius_m: 0.078
          cylinder_length_m: 0.072
          position_m: [0.0, 0.0, 0.085]
        fingers:
          link: tool0
          cylinder_radius_m: 0.069
          cylinder_length_m: 0.055
          position_m: [0.0, 0.0, 0.1475]
      touch_links: [fingers]
      # EDIT: add what is within reach, in base_link.
      # obstacles:
      #   camera_stand: {cylinder_radius_m: 0.02, cylinder_length_m: 1.0, position_m: [0.9, 0.3, 0.5]}
