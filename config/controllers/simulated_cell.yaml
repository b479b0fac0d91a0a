# The controller manager of the simulated cell, with simulation.controller: ros2_control.
# sim_node gives it mock hardware, and loads and activates the controllers.
/**/controller_manager:
  ros__parameters:
    update_rate: 500
    joint_trajectory_controller:
      type: joint_trajectory_controller/JointTrajectoryController
    force_input:
      type: forward_command_controller/MultiInterfaceForwardCommandController

/**/joint_trajectory_controller:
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

# For an arm that yields: sets the mock hardware's force sensor to what the cell feels.
/**/force_input:
  ros__parameters:
    joint: tcp_fts_sensor
    interface_names: [force.x, force.y, force.z, torque.x, torque.y, torque.z]
