<?xml version="1.0"?>
<!--
  Two SO-101s, named as their driver names them in the namespaces left and right, with the ranges
  and speed of so101_joint_limits.yaml. Their shapes are in so101_dual_shapes.urdf. Where the arms
  stand is not given here, but by collisions.second_base_m.
-->
<robot name="so101_dual">
  <link name="world"/>

  <link name="left/base_link"/>
  <link name="left/shoulder_link"/>
  <link name="left/upper_arm_link"/>
  <link name="left/lower_arm_link"/>
  <link name="left/wrist_link"/>
  <link name="left/gripper_link"/>
  <link name="left/gripper_frame_link"/>
  <link name="left/jaw_link"/>
  <joint name="left/mount" type="fixed">
    <parent link="world"/>
    <child link="left/base_link"/>
  </joint>
  <joint name="left/shoulder_pan_joint" type="revolute">
    <parent link="left/base_link"/>
    <child link="left/shoulder_link"/>
    <origin xyz="0.03884 0 0.0624" rpy="3.14159 0 -3.14159"/>
    <axis xyz="0 0 1"/>
    <limit lower="-1.9198" upper="1.9198" effort="10" velocity="3.68"/>
  </joint>
  <joint name="left/shoulder_lift_joint" type="revolute">
    <parent link="left/shoulder_link"/>
    <child link="left/upper_arm_link"/>
    <origin xyz="-0.0304 -0.01828 -0.0542" rpy="-1.5708 -1.5708 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-1.7453" upper="1.7453" effort="10" velocity="3.68"/>
  </joint>
  <joint name="left/elbow_flex_joint" type="revolute">
    <parent link="left/upper_arm_link"/>
    <child link="left/lower_arm_link"/>
    <origin xyz="-0.11257 -0.028 0" rpy="0 0 1.5708"/>
    <axis xyz="0 0 1"/>
    <limit lower="-1.69" upper="1.54" effort="10" velocity="3.68"/>
  </joint>
  <joint name="left/wrist_flex_joint" type="revolute">
    <parent link="left/lower_arm_link"/>
    <child link="left/wrist_link"/>
    <origin xyz="-0.1349 0.0052 0" rpy="0 0 -1.5708"/>
    <axis xyz="0 0 1"/>
    <limit lower="-1.6" upper="1.6" effort="10" velocity="3.68"/>
  </joint>
  <joint name="left/wrist_roll_joint" type="revolute">
    <parent link="left/wrist_link"/>
    <child link="left/gripper_link"/>
    <origin xyz="0 -0.0611 0.0181" rpy="1.5708 0 3.14159"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.3" upper="2.3" effort="10" velocity="3.68"/>
  </joint>
  <joint name="left/gripper_joint" type="revolute">
    <parent link="left/gripper_link"/>
    <child link="left/jaw_link"/>
    <origin xyz="0.0202 0.0188 -0.0234" rpy="1.5708 0.18 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-0.1745" upper="1.7453" effort="10" velocity="3.68"/>
  </joint>
  <joint name="left/gripper_frame_joint" type="fixed">
    <parent link="left/gripper_link"/>
    <child link="left/gripper_frame_link"/>
    <origin xyz="-0.0079 -0.00022 -0.09813" rpy="0 3.14159 0"/>
  </joint>

  <link name="right/base_link"/>
  <link name="right/shoulder_link"/>
  <link name="right/upper_arm_link"/>
  <link name="right/lower_arm_link"/>
  <link name="right/wrist_link"/>
  <link name="right/gripper_link"/>
  <link name="right/gripper_frame_link"/>
  <link name="right/jaw_link"/>
  <joint name="right/mount" type="fixed">
    <parent link="world"/>
    <child link="right/base_link"/>
  </joint>
  <joint name="right/shoulder_pan_joint" type="revolute">
    <parent link="right/base_link"/>
    <child link="right/shoulder_link"/>
    <origin xyz="0.03884 0 0.0624" rpy="3.14159 0 -3.14159"/>
    <axis xyz="0 0 1"/>
    <limit lower="-1.9198" upper="1.9198" effort="10" velocity="3.68"/>
  </joint>
  <joint name="right/shoulder_lift_joint" type="revolute">
    <parent link="right/shoulder_link"/>
    <child link="right/upper_arm_link"/>
    <origin xyz="-0.0304 -0.01828 -0.0542" rpy="-1.5708 -1.5708 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-1.7453" upper="1.7453" effort="10" velocity="3.68"/>
  </joint>
  <joint name="right/elbow_flex_joint" type="revolute">
    <parent link="right/upper_arm_link"/>
    <child link="right/lower_arm_link"/>
    <origin xyz="-0.11257 -0.028 0" rpy="0 0 1.5708"/>
    <axis xyz="0 0 1"/>
    <limit lower="-1.69" upper="1.54" effort="10" velocity="3.68"/>
  </joint>
  <joint name="right/wrist_flex_joint" type="revolute">
    <parent link="right/lower_arm_link"/>
    <child link="right/wrist_link"/>
    <origin xyz="-0.1349 0.0052 0" rpy="0 0 -1.5708"/>
    <axis xyz="0 0 1"/>
    <limit lower="-1.6" upper="1.6" effort="10" velocity="3.68"/>
  </joint>
  <joint name="right/wrist_roll_joint" type="revolute">
    <parent link="right/wrist_link"/>
    <child link="right/gripper_link"/>
    <origin xyz="0 -0.0611 0.0181" rpy="1.5708 0 3.14159"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.3" upper="2.3" effort="10" velocity="3.68"/>
  </joint>
  <joint name="right/gripper_joint" type="revolute">
    <parent link="right/gripper_link"/>
    <child link="right/jaw_link"/>
    <origin xyz="0.0202 0.0188 -0.0234" rpy="1.5708 0.18 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-0.1745" upper="1.7453" effort="10" velocity="3.68"/>
  </joint>
  <joint name="right/gripper_frame_joint" type="fixed">
    <parent link="right/gripper_link"/>
    <child link="right/gripper_frame_link"/>
    <origin xyz="-0.0079 -0.00022 -0.09813" rpy="0 3.14159 0"/>
  </joint>
</robot>
