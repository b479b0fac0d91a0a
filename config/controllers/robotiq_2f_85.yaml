# The gripper's own controller manager, as robotiq.launch.py starts it beside an arm's.
robotiq_controller_manager:
  ros__parameters:
    update_rate: 100  # Hz: the serial link is no faster
    robotiq_joint_state_broadcaster:
      type: joint_state_broadcaster/JointStateBroadcaster
    # The launch file gives robotiq_gripper_controller's type, which depends on the distribution.
    robotiq_activation_controller:
      type: robotiq_controllers/RobotiqActivationController

robotiq_gripper_controller:
  ros__parameters:
    joint: robotiq_85_left_knuckle_joint
    goal_tolerance: 0.02  # radians
    allow_stalling: true
    # The name that robotiq_driver exports. Humble's controller cannot set the force.
    max_effort_interface: robotiq_85_left_knuckle_joint/set_gripper_max_effort
    max_effort: 50.0  # newtons, for a goal that gives none
