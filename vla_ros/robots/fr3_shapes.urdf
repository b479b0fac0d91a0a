<?xml version="1.0"?>
<!--
  Collision shapes for an FR3 and its hand, under franka_description's link names.
  They enclose that package's own, which benchmarks/robot_shapes.py checks. This is a file for
  collisions.shape_files: the joints come from the driver's URDF.
-->
<robot name="fr3_shapes">
  <link name="fr3_link0">
    <collision>
      <geometry><mesh filename="package://vla_ros/robots/fr3_hulls/fr3_link0.obj"/></geometry>
    </collision>
  </link>
  <link name="fr3_link1">
    <collision>
      <geometry><mesh filename="package://vla_ros/robots/fr3_hulls/fr3_link1.obj"/></geometry>
    </collision>
  </link>
  <link name="fr3_link2">
    <collision>
      <geometry><mesh filename="package://vla_ros/robots/fr3_hulls/fr3_link2.obj"/></geometry>
    </collision>
  </link>
  <link name="fr3_link3">
    <collision>
      <geometry><mesh filename="package://vla_ros/robots/fr3_hulls/fr3_link3.obj"/></geometry>
    </collision>
  </link>
  <link name="fr3_link4">
    <collision>
      <geometry><mesh filename="package://vla_ros/robots/fr3_hulls/fr3_link4.obj"/></geometry>
    </collision>
  </link>
  <link name="fr3_link5">
    <collision>
      <geometry><mesh filename="package://vla_ros/robots/fr3_hulls/fr3_link5.obj"/></geometry>
    </collision>
  </link>
  <link name="fr3_link6">
    <collision>
      <geometry><mesh filename="package://vla_ros/robots/fr3_hulls/fr3_link6.obj"/></geometry>
    </collision>
  </link>
  <link name="fr3_link7">
    <collision>
      <geometry><mesh filename="package://vla_ros/robots/fr3_hulls/fr3_link7.obj"/></geometry>
    </collision>
  </link>
  <link name="fr3_hand">
    <collision>
      <geometry><mesh filename="package://vla_ros/robots/fr3_hulls/fr3_hand.obj"/></geometry>
    </collision>
  </link>
  <link name="fr3_leftfinger">
    <collision>
      <origin xyz="0 0.013 0.0274"/>
      <geometry><box size="0.023 0.027 0.055"/></geometry>
    </collision>
  </link>
  <link name="fr3_rightfinger">
    <collision>
      <origin xyz="0 0.013 0.0274"/>
      <geometry><box size="0.023 0.027 0.055"/></geometry>
    </collision>
  </link>
</robot>
