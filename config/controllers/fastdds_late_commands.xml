<?xml version="1.0" encoding="UTF-8"?>
<!--
  Makes a trajectory controller drop a command that is over 10 ms old. A late one would make its
  output step, whereas without it the arm keeps to the plan before, which ends at rest. Fast DDS
  ignores the publisher's lifespan, so it has to be set on the controller's side.

  Start the controller manager with FASTDDS_DEFAULT_PROFILES_FILE (up to Jazzy,
  FASTRTPS_DEFAULT_PROFILES_FILE) set to this file's path. A profile is named after its topic: for
  another controller, copy one and rename it.

  The age is told from the two machines' clocks. If a sender's clock is 10 ms behind the
  controller's, every command of that sender is dropped, stops included. So run motion_node on the
  controller's machine, or synchronise the two to within a millisecond or two.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <data_reader profile_name="/joint_trajectory_controller/joint_trajectory">
    <qos><lifespan><duration><sec>0</sec><nanosec>10000000</nanosec></duration></lifespan></qos>
    <historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>
  </data_reader>
  <data_reader profile_name="/scaled_joint_trajectory_controller/joint_trajectory">
    <qos><lifespan><duration><sec>0</sec><nanosec>10000000</nanosec></duration></lifespan></qos>
    <historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>
  </data_reader>
  <data_reader profile_name="/fr3_arm_controller/joint_trajectory">
    <qos><lifespan><duration><sec>0</sec><nanosec>10000000</nanosec></duration></lifespan></qos>
    <historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>
  </data_reader>
  <data_reader profile_name="/left/joint_trajectory_controller/joint_trajectory">
    <qos><lifespan><duration><sec>0</sec><nanosec>10000000</nanosec></duration></lifespan></qos>
    <historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>
  </data_reader>
  <data_reader profile_name="/right/joint_trajectory_controller/joint_trajectory">
    <qos><lifespan><duration><sec>0</sec><nanosec>10000000</nanosec></duration></lifespan></qos>
    <historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>
  </data_reader>
</profiles>
