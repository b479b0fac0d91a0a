# Makes a UR5e yield to contact: ros2_control's admittance_controller, chained behind the trajectory
# controller. Add this to the driver's controller parameters. docs/controller.md has the steps.
# The simulated cell runs on this very file. It has not run on hardware.
/**/controller_manager:
  ros__parameters:
    admittance_controller:
      type: admittance_controller/AdmittanceController

# UR's trajectory controller up to Kilted, and after it.
/**/scaled_joint_trajectory_controller:
  ros__parameters:
    command_joints:
      - admittance_controller/shoulder_pan_joint
      - admittance_controller/shoulder_lift_joint
      - admittance_controller/elbow_joint
      - admittance_controller/wrist_1_joint
      - admittance_controller/wrist_2_joint
      - admittance_controller/wrist_3_joint
/**/joint_trajectory_controller:
  ros__parameters:
    command_joints:
      - admittance_controller/shoulder_pan_joint
      - admittance_controller/shoulder_lift_joint
      - admittance_controller/elbow_joint
      - admittance_controller/wrist_1_joint
      - admittance_controller/wrist_2_joint
      - admittance_controller/wrist_3_joint

/**/admittance_controller:
  ros__parameters:
    joints:
      - shoulder_pan_joint
      - shoulder_lift_joint
      - elbow_joint
      - wrist_1_joint
      - wrist_2_joint
      - wrist_3_joint
    command_interfaces: [position]
    state_interfaces: [position, velocity]
    chainable_command_interfaces: [position, velocity]

    kinematics:
      plugin_name: kinematics_interface_kdl/KinematicsInterfaceKDL
      plugin_package: kinematics_interface
      base: base_link
      tip: tool0
      alpha: 0.0005  # damps the inverse of the Jacobian near a singularity

    ft_sensor:
      name: tcp_fts_sensor
      frame:
        id: tool0
      filter_coefficient: 0.3  # for each cycle. At 500 Hz it delays the force by 5 ms

    control:
      frame:
        id: base_link
    fixed_world_frame:
      frame:
        id: base_link  # EDIT, unless gravity points down its z

    # A UR takes the payload that is set on the robot out of its readings. Do not do so again here.
    gravity_compensation:
      frame:
        id: tool0
      CoG:
        pos: [0.0, 0.0, 0.0]
        force: 0.0

    # Along x, y and z, and then about them. The tool shifts, by 1 mm for each newton, and never tilts.
    admittance:
      selected_axes: [true, true, true, false, false, false]
      mass: [10.0, 10.0, 10.0, 1.0, 1.0, 1.0]
      stiffness: [1000.0, 1000.0, 1000.0, 100.0, 100.0, 100.0]
      damping_ratio: [1.5, 1.5, 1.5, 1.0, 1.0, 1.0]  # raise it if the tool bounces on a hard surface
      joint_damping: 5.0
