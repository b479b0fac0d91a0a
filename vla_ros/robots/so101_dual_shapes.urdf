<?xml version="1.0"?>
<!--
  The shapes of so101_shapes.urdf, for both arms of so101_dual.urdf. This is a file for
  collisions.shape_files. Where the arms stand is given by collisions.second_base_m.
-->
<robot name="so101_dual_shapes">
  <link name="left/base_link">
    <collision>
      <origin xyz="0.0211 0 0.0066"/>
      <geometry><box size="0.088 0.112 0.019"/></geometry>
    </collision>
    <collision>
      <origin xyz="0.011 -0.0002 0.0426"/>
      <geometry><box size="0.085 0.052 0.055"/></geometry>
    </collision>
  </link>
  <link name="left/shoulder_link">
    <collision>
      <origin xyz="-0.031 0.0012 -0.0091"/>
      <geometry><box size="0.04 0.056 0.112"/></geometry>
    </collision>
    <collision>
      <origin xyz="0.0004 0 0.0181"/>
      <geometry><box size="0.024 0.025 0.057"/></geometry>
    </collision>
  </link>
  <link name="left/upper_arm_link">
    <collision>
      <origin xyz="-0.1124 -0.0131 0.0182"/>
      <geometry><box size="0.036 0.051 0.051"/></geometry>
    </collision>
    <collision>
      <origin xyz="-0.0413 0 0.0202"/>
      <geometry><box size="0.108 0.025 0.068"/></geometry>
    </collision>
  </link>
  <link name="left/lower_arm_link">
    <collision>
      <origin xyz="-0.1156 0.0034 0.02"/>
      <geometry><box size="0.06 0.038 0.057"/></geometry>
    </collision>
    <collision>
      <origin xyz="-0.0371 0 0.0202"/>
      <geometry><box size="0.099 0.025 0.065"/></geometry>
    </collision>
  </link>
  <link name="left/wrist_link">
    <collision>
      <origin xyz="-0.0022 -0.0269 0.0222"/>
      <geometry><box size="0.037 0.079 0.063"/></geometry>
    </collision>
  </link>
  <link name="left/gripper_link">
    <collision>
      <origin xyz="-0.0149 -0.0002 -0.0689" rpy="0 1.2217 0"/>
      <geometry><box size="0.072 0.031 0.021"/></geometry>
    </collision>
    <collision>
      <origin xyz="-0.0024 -0.002 -0.0188"/>
      <geometry><box size="0.067 0.053 0.04"/></geometry>
    </collision>
  </link>
  <link name="left/jaw_link">
    <collision>
      <origin xyz="-0.0042 -0.0587 0.0189" rpy="0 0 1.3963"/>
      <geometry><box size="0.049 0.017 0.019"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 -0.013 0.0189"/>
      <geometry><box size="0.021 0.047 0.049"/></geometry>
    </collision>
  </link>
  <link name="right/base_link">
    <collision>
      <origin xyz="0.0211 0 0.0066"/>
      <geometry><box size="0.088 0.112 0.019"/></geometry>
    </collision>
    <collision>
      <origin xyz="0.011 -0.0002 0.0426"/>
      <geometry><box size="0.085 0.052 0.055"/></geometry>
    </collision>
  </link>
  <link name="right/shoulder_link">
    <collision>
      <origin xyz="-0.031 0.0012 -0.0091"/>
      <geometry><box size="0.04 0.056 0.112"/></geometry>
    </collision>
    <collision>
      <origin xyz="0.0004 0 0.0181"/>
      <geometry><box size="0.024 0.025 0.057"/></geometry>
    </collision>
  </link>
  <link name="right/upper_arm_link">
    <collision>
      <origin xyz="-0.1124 -0.0131 0.0182"/>
      <geometry><box size="0.036 0.051 0.051"/></geometry>
    </collision>
    <collision>
      <origin xyz="-0.0413 0 0.0202"/>
      <geometry><box size="0.108 0.025 0.068"/></geometry>
    </collision>
  </link>
  <link name="right/lower_arm_link">
    <collision>
      <origin xyz="-0.1156 0.0034 0.02"/>
      <geometry><box size="0.06 0.038 0.057"/></geometry>
    </collision>
    <collision>
      <origin xyz="-0.0371 0 0.0202"/>
      <geometry><box size="0.099 0.025 0.065"/></geometry>
    </collision>
  </link>
  <link name="right/wrist_link">
    <collision>
      <origin xyz="-0.0022 -0.0269 0.0222"/>
      <geometry><box size="0.037 0.079 0.063"/></geometry>
    </collision>
  </link>
  <link name="right/gripper_link">
    <collision>
      <origin xyz="-0.0149 -0.0002 -0.0689" rpy="0 1.2217 0"/>
      <geometry><box size="0.072 0.031 0.021"/></geometry>
    </collision>
    <collision>
      <origin xyz="-0.0024 -0.002 -0.0188"/>
      <geometry><box size="0.067 0.053 0.04"/></geometry>
    </collision>
  </link>
  <link name="right/jaw_link">
    <collision>
      <origin xyz="-0.0042 -0.0587 0.0189" rpy="0 0 1.3963"/>
      <geometry><box size="0.049 0.017 0.019"/></geometry>
    </collision>
    <collision>
      <origin xyz="0 -0.013 0.0189"/>
      <geometry><box size="0.021 0.047 0.049"/></geometry>
    </collision>
  </link>
</robot>
