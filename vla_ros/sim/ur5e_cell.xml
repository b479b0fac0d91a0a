<!--
  A UR5e on a table, with a parallel gripper, a wrist force/torque sensor, two cameras and three
  blocks. Link frames and masses are Universal Robots' published figures; the world frame is the
  driver's base_link. Inertias are those of uniform cylinders, and all shapes are primitives.
-->
<mujoco model="ur5e_cell">
  <compiler angle="radian" eulerseq="XYZ" autolimits="true"/>
  <option timestep="0.002" integrator="implicitfast" cone="elliptic" impratio="10"/>

  <default>
    <default class="look">
      <geom type="cylinder" contype="0" conaffinity="0" mass="0"/>
      <default class="tube"><geom rgba="0.80 0.81 0.83 1"/></default>
      <default class="housing"><geom rgba="0.47 0.48 0.50 1"/></default>
      <default class="cap"><geom rgba="0.56 0.74 0.86 1"/></default>
      <default class="dark"><geom rgba="0.13 0.13 0.14 1"/></default>
    </default>
    <!-- Robot parts touch the table and the blocks, but not each other. -->
    <default class="solid">
      <geom type="box" contype="1" conaffinity="0" rgba="0.16 0.16 0.17 1" solref="0.01 1"/>
      <default class="finger">
        <geom size="0.011 0.005 0.035" mass="0.05" friction="1.2 0.01 0.001" condim="4"/>
      </default>
    </default>
    <default class="block">
      <geom type="box" size="0.02 0.02 0.02" mass="0.1" solref="0.01 1"/>
    </default>
    <default class="large">
      <joint axis="0 0 1" range="-6.2832 6.2832" armature="1.0"/>
      <position kp="8000" kv="300" forcerange="-150 150"/>
    </default>
    <default class="small">
      <joint axis="0 0 1" range="-6.2832 6.2832" armature="0.2"/>
      <position kp="2000" kv="75" forcerange="-28 28"/>
    </default>
    <default class="slide">
      <joint type="slide" range="0 0.0425" armature="0.5" damping="10"/>
    </default>
  </default>

  <worldbody>
    <geom name="table" type="box" pos="0.35 0 -0.03" size="0.6 0.6 0.03" rgba="0.6 0.56 0.5 1"/>
    <camera name="scene" pos="1.08 0.22 0.58" xyaxes="-0.33 0.94 0 -0.54 -0.19 0.82" fovy="42"/>
    <camera name="overview" pos="1.12 -0.98 0.74" xyaxes="0.78 0.62 0 -0.21 0.265 0.94" fovy="38"/>

    <body name="base" euler="0 0 3.141592653589793">
      <geom class="housing" fromto="0 0 0 0 0 0.025" size="0.0755"/>
      <geom class="housing" fromto="0 0 0.025 0 0 0.092" size="0.06"/>
      <geom class="dark" fromto="0 0 0.092 0 0 0.1" size="0.061"/>
      <body name="shoulder" pos="0 0 0.1625" gravcomp="1">
        <joint name="shoulder_pan_joint" class="large"/>
        <inertial pos="0 0 0" mass="3.7" diaginertia="0.0103 0.0103 0.0067"/>
        <geom class="housing" fromto="0 0 -0.0625 0 0 0.058" size="0.06"/>
        <geom class="cap" fromto="0 0 0.058 0 0 0.075" size="0.057"/>
        <geom class="housing" fromto="0 0 0 0 -0.074 0" size="0.058"/>
        <body name="upper_arm" euler="1.570796326794897 0 0" gravcomp="1">
          <joint name="shoulder_lift_joint" class="large"/>
          <inertial pos="-0.2125 0 0.138" mass="8.393" diaginertia="0.0151 0.134 0.134"/>
          <geom class="housing" fromto="0 0 0.076 0 0 0.196" size="0.06"/>
          <geom class="cap" fromto="0 0 0.196 0 0 0.213" size="0.057"/>
          <geom class="tube" fromto="0 0 0.138 -0.425 0 0.138" size="0.044"/>
          <geom class="housing" fromto="-0.425 0 0.072 -0.425 0 0.196" size="0.06"/>
          <geom class="cap" fromto="-0.425 0 0.196 -0.425 0 0.213" size="0.057"/>
          <body name="forearm" pos="-0.425 0 0" gravcomp="1">
            <joint name="elbow_joint" class="large" range="-3.1416 3.1416"/>
            <inertial pos="-0.1961 0 0.007" mass="2.275" diaginertia="0.0041 0.0312 0.0312"/>
            <geom class="housing" fromto="0 0 -0.04 0 0 0.07" size="0.056"/>
            <geom class="solid" type="capsule" fromto="-0.02 0 0.007 -0.38 0 0.007" size="0.037"
                  rgba="0.80 0.81 0.83 1"/>
            <geom class="housing" fromto="-0.3922 0 -0.04 -0.3922 0 0.075" size="0.04"/>
            <geom class="cap" fromto="-0.3922 0 -0.053 -0.3922 0 -0.04" size="0.038"/>
            <body name="wrist_1" pos="-0.3922 0 0.1333" gravcomp="1">
              <joint name="wrist_1_joint" class="small"/>
              <inertial pos="0 0 0" mass="1.219" diaginertia="0.0026 0.0026 0.0022"/>
              <geom class="tube" fromto="0 0 -0.058 0 0 0" size="0.037"/>
              <geom class="housing" fromto="0 0.045 0 0 -0.055 0" size="0.04"/>
              <geom class="cap" fromto="0 0.058 0 0 0.045 0" size="0.038"/>
              <body name="wrist_2" pos="0 -0.0997 0" euler="1.570796326794897 0 0" gravcomp="1">
                <joint name="wrist_2_joint" class="small"/>
                <inertial pos="0 0 0" mass="1.219" diaginertia="0.0026 0.0026 0.0022"/>
                <geom class="tube" fromto="0 0 -0.045 0 0 0" size="0.037"/>
                <geom class="housing" fromto="0 -0.045 0 0 0.055 0" size="0.04"/>
                <geom class="cap" fromto="0 -0.058 0 0 -0.045 0" size="0.038"/>
                <body name="tool0" pos="0 0.0996 0" euler="-1.570796326794897 0 0" gravcomp="1">
                  <joint name="wrist_3_joint" class="small"/>
                  <inertial pos="0 0 -0.0229" mass="0.1879" diaginertia="1e-4 1e-4 1.3e-4"/>
                  <geom class="tube" fromto="0 0 -0.045 0 0 0" size="0.036"/>
                  <body name="gripper" gravcomp="1">
                    <site name="flange"/>
                    <site name="tcp" pos="0 0 0.14"/>
                    <camera name="wrist" pos="0.075 0 0.03" xyaxes="0 1 0 0.955 0 0.296" fovy="80"/>
                    <geom class="dark" fromto="0 0 0 0 0 0.05" size="0.034"/>
                    <geom class="dark" type="box" pos="0.058 0 0.012" size="0.03 0.018 0.008"/>
                    <geom class="solid" pos="0 0 0.066" size="0.018 0.056 0.016" mass="0.8"/>
                    <body name="left_finger" pos="0 0.0475 0.117" gravcomp="1">
                      <joint name="finger_joint" class="slide" axis="0 -1 0"/>
                      <geom class="finger"/>
                    </body>
                    <body name="right_finger" pos="0 -0.0475 0.117" gravcomp="1">
                      <joint name="right_finger_joint" class="slide" axis="0 1 0"/>
                      <geom class="finger"/>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>

    <body name="block_0" pos="0.45 -0.12 0.02"><freejoint/><geom name="block_0" class="block"/></body>
    <body name="block_1" pos="0.45 0 0.02"><freejoint/><geom name="block_1" class="block"/></body>
    <body name="block_2" pos="0.45 0.12 0.02"><freejoint/><geom name="block_2" class="block"/></body>
  </worldbody>

  <equality>
    <joint joint1="right_finger_joint" joint2="finger_joint" solref="0.005 1"/>
  </equality>

  <actuator>
    <position joint="shoulder_pan_joint" class="large"/>
    <position joint="shoulder_lift_joint" class="large"/>
    <position joint="elbow_joint" class="large"/>
    <position joint="wrist_1_joint" class="small"/>
    <position joint="wrist_2_joint" class="small"/>
    <position joint="wrist_3_joint" class="small"/>
    <position joint="finger_joint" kp="1200" kv="200" ctrlrange="0 0.0425"/>
  </actuator>

  <sensor>
    <force site="flange"/>
    <torque site="flange"/>
  </sensor>
</mujoco>
