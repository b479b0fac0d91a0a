<robot name="two_joints">
  <link name="base"/>
  <link name="upper_arm"/>
  <joint name="shoulder" type="revolute">
    <parent link="base"/>
    <child link="upper_arm"/>
    <origin xyz="0 0 0.1"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2" upper="2" velocity="3" effort="10"/>
  </joint>
  <link name="tool"/>
  <joint name="elbow" type="revolute">
    <parent link="upper_arm"/>
    <child link="tool"/>
    <origin xyz="0 0 0.3"/>
    <axis xyz="0 1 0"/>
    <limit lower="-2" upper="2" velocity="3" effort="10"/>
  </joint>
</robot>
