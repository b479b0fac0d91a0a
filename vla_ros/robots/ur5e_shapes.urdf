<?xml version="1.0"?>
<!--
  Collision shapes for a UR5e, under ur_description's link names.
  They enclose that package's own, which benchmarks/robot_shapes.py checks. This is a file for
  collisions.shape_files: the joints come from the driver's URDF.
-->
<robot name="ur5e_shapes">
  <link name="base_link_inertia">
    <collision>
      <geometry><mesh filename="package://vla_ros/robots/ur5e_hulls/base_link_inertia.obj"/></geometry>
    </collision>
  </link>
  <link name="shoulder_link">
    <collision>
      <geometry><mesh filename="package://vla_ros/robots/ur5e_hulls/shoulder_link.obj"/></geometry>
    </collision>
  </link>
  <link name="upper_arm_link">
    <collision>
      <geometry><mesh filename="package://vla_ros/robots/ur5e_hulls/upper_arm_link.obj"/></geometry>
    </collision>
  </link>
  <link name="forearm_link">
    <collision>
      <geometry><mesh filename="package://vla_ros/robots/ur5e_hulls/forearm_link.obj"/></geometry>
    </collision>
  </link>
  <link name="wrist_1_link">
    <collision>
      <geometry><mesh filename="package://vla_ros/robots/ur5e_hulls/wrist_1_link.obj"/></geometry>
    </collision>
  </link>
  <link name="wrist_2_link">
    <collision>
      <geometry><mesh filename="package://vla_ros/robots/ur5e_hulls/wrist_2_link.obj"/></geometry>
    </collision>
  </link>
  <link name="wrist_3_link">
    <collision>
      <geometry><mesh filename="package://vla_ros/robots/ur5e_hulls/wrist_3_link.obj"/></geometry>
    </collision>
  </link>
</robot>
