<!--
  The cell with a stained panel, which gives by 1 mm for each 5 N. vla_ros.sim.panel sets its height
  and slope, and sinks each spot into it once that has been wiped.
-->
<mujoco model="wipe_cell">
  <include file="ur5e_cell.xml"/>
  <default>
    <default class="spot">
      <joint type="slide" axis="0 0 -1" armature="1000" damping="1000"/>
      <geom type="box" size="0.014 0.0101 0.0005" mass="1e-4" contype="0" conaffinity="0"
            rgba="0.45 0.05 0.25 1"/>
    </default>
  </default>
  <worldbody>
    <body name="stand" mocap="true" pos="0.3 0.3 0.06">
      <geom class="dark" fromto="0 0 -0.1 0 0 -0.02" size="0.04"/>
      <body name="panel" gravcomp="1">
        <joint name="panel" type="slide" axis="0 0 -1" stiffness="5000" damping="60"/>
        <geom type="box" pos="0 0 -0.006" size="0.06 0.11 0.006" mass="0.5" contype="0"
              priority="1" friction="0.3" solref="0.02 1" solimp="0.1 0.9 0.002" rgba="0.95 0.95 0.95 1"/>
        <body name="spot_0" pos="0 -0.06 0"><joint name="spot_0" class="spot"/><geom class="spot"/></body>
        <body name="spot_1" pos="0 -0.04 0"><joint name="spot_1" class="spot"/><geom class="spot"/></body>
        <body name="spot_2" pos="0 -0.02 0"><joint name="spot_2" class="spot"/><geom class="spot"/></body>
        <body name="spot_3" pos="0 0 0"><joint name="spot_3" class="spot"/><geom class="spot"/></body>
        <body name="spot_4" pos="0 0.02 0"><joint name="spot_4" class="spot"/><geom class="spot"/></body>
        <body name="spot_5" pos="0 0.04 0"><joint name="spot_5" class="spot"/><geom class="spot"/></body>
        <body name="spot_6" pos="0 0.06 0"><joint name="spot_6" class="spot"/><geom class="spot"/></body>
      </body>
    </body>
  </worldbody>
</mujoco>
