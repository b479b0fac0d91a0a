<?xml version="1.0"?>
<!--
  The kinematics and limits of the arm in ur5e_cell.xml. tool0 is the flange, and tcp the point
  between the fingertips. A real arm has its own calibration: use the URDF that its driver publishes.

  The collision shapes enclose all of the cell's geoms. Where two housings share a joint's axis, one
  cylinder covers both. The gripper's mass includes its fingers.
-->
<robot name="ur5e_cell">
  <link name="base_link">
    <collision>
      <origin xyz="0 0 0.05"/>
      <geometry><cylinder radius="0.0755" length="0.1"/></geometry>
    </collision>
  </link>
  <link name="shoulder">
    <collision>
      <origin xyz="0 0 0.00625"/>
      <geometry><cylinder radius="0.06" length="0.1375"/></geometry>
    </collision>
  </link>
  <link name="upper_arm">
    <collision>
      <origin xyz="0 0 0.1065"/>
      <geometry><cylinder radius="0.06" length="0.213"/></geometry>
    </collision>
    <collision>
      <origin xyz="-0.2125 0 0.138" rpy="0 1.570796326794897 0"/>
      <geometry><cylinder radius="0.044" length="0.425"/></geometry>
    </collision>
    <collision>
      <origin xyz="-0.425 0 0.1425"/>
      <geometry><cylinder radius="0.06" length="0.141"/></geometry>
    </collision>
  </link>
  <link name="forearm">
    <collision>
      <origin xyz="0 0 0.015"/>
      <geometry><cylinder radius="0.056" length="0.11"/></geometry>
    </collision>
    <collision>
      <origin xyz="-0.1961 0 0.007" rpy="0 1.570796326794897 0"/>
      <geometry><cylinder radius="0.037" length="0.3922"/></geometry>
    </collision>
    <collision>
      <origin xyz="-0.3922 0 0.04015"/>
      <geometry><cylinder radius="0.04" length="0.1863"/></geometry>
    </collision>
  </link>
  <link name="wrist_1">
    <collision>
      <origin xyz="0 -0.02085 0" rpy="1.570796326794897 0 0"/>
      <geometry><cylinder radius="0.04" length="0.1577"/></geometry>
    </collision>
  </link>
  <link name="wrist_2">
    <collision>
      <origin xyz="0 -0.0015 0" rpy="1.570796326794897 0 0"/>
      <geometry><cylinder radius="0.04" length="0.113"/></geometry>
    </collision>
  </link>
  <link name="tool0">
    <collision>
      <origin xyz="0 0 0.0025"/>
      <geometry><cylinder radius="0.036" length="0.095"/></geometry>
    </collision>
  </link>
  <link name="camera">
    <collision>
      <origin xyz="0.058 0 0.012"/>
      <geometry><box size="0.06 0.036 0.016"/></geometry>
    </collision>
  </link>
  <link name="gripper">
    <inertial>
      <origin xyz="0 0 0.0717"/>
      <mass value="0.9"/>
      <inertia ixx="0.0014" iyy="0.0004" izz="0.0012" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision>
      <origin xyz="0 0 0.066"/>
      <geometry><box size="0.036 0.112 0.032"/></geometry>
    </collision>
  </link>
  <link name="tcp"/>
  <link name="finger">
    <collision>
      <origin xyz="0 0 0"/>
      <geometry><box size="0.022 0.01 0.07"/></geometry>
    </collision>
  </link>
  <link name="right_finger">
    <collision>
      <origin xyz="0 0 0"/>
      <geometry><box size="0.022 0.01 0.07"/></geometry>
    </collision>
  </link>

  <joint name="shoulder_pan_joint" type="revolute">
    <parent link="base_link"/>
    <child link="shoulder"/>
    <origin xyz="0 0 0.1625" rpy="0 0 3.141592653589793"/>
    <axis xyz="0 0 1"/>
    <limit lower="-6.2832" upper="6.2832" effort="150" velocity="3.1416"/>
  </joint>

  <joint name="shoulder_lift_joint" type="revolute">
    <parent link="shoulder"/>
    <child link="upper_arm"/>
    <origin xyz="0 0 0" rpy="1.570796326794897 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-6.2832" upper="6.2832" effort="150" velocity="3.1416"/>
  </joint>

  <joint name="elbow_joint" type="revolute">
    <parent link="upper_arm"/>
    <child link="forearm"/>
    <origin xyz="-0.425 0 0" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3.1416" upper="3.1416" effort="150" velocity="3.1416"/>
  </joint>

  <joint name="wrist_1_joint" type="revolute">
    <parent link="forearm"/>
    <child link="wrist_1"/>
    <origin xyz="-0.3922 0 0.1333" rpy="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-6.2832" upper="6.2832" effort="28" velocity="3.1416"/>
  </joint>

  <joint name="wrist_2_joint" type="revolute">
    <parent link="wrist_1"/>
    <child link="wrist_2"/>
    <origin xyz="0 -0.0997 0" rpy="1.570796326794897 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-6.2832" upper="6.2832" effort="28" velocity="3.1416"/>
  </joint>

  <joint name="wrist_3_joint" type="revolute">
    <parent link="wrist_2"/>
    <child link="tool0"/>
    <origin xyz="0 0.0996 0" rpy="-1.570796326794897 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-6.2832" upper="6.2832" effort="28" velocity="3.1416"/>
  </joint>

  <joint name="tool0_to_camera" type="fixed">
    <parent link="tool0"/>
    <child link="camera"/>
  </joint>

  <joint name="tool0_to_gripper" type="fixed">
    <parent link="tool0"/>
    <child link="gripper"/>
  </joint>

  <joint name="gripper_to_tcp" type="fixed">
    <parent link="gripper"/>
    <child link="tcp"/>
    <origin xyz="0 0 0.14" rpy="0 0 0"/>
  </joint>

  <joint name="finger_joint" type="prismatic">
    <parent link="tcp"/>
    <child link="finger"/>
    <origin xyz="0 0.0475 -0.023" rpy="0 0 0"/>
    <axis xyz="0 -1 0"/>
    <limit lower="0" upper="0.0425" effort="50" velocity="1"/>
  </joint>

  <joint name="right_finger_joint" type="prismatic">
    <parent link="tcp"/>
    <child link="right_finger"/>
    <origin xyz="0 -0.0475 -0.023" rpy="0 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="0" upper="0.0425" effort="50" velocity="1"/>
    <mimic joint="finger_joint"/>
  </joint>
</robot>
