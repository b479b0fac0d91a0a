<!-- The cell with two places to put a block: a plate and a tray. -->
<mujoco model="place_cell">
  <include file="ur5e_cell.xml"/>
  <default>
    <default class="tray"><geom type="box" rgba="0.05 0.60 0.62 1" solref="0.01 1"/></default>
  </default>
  <worldbody>
    <body name="plate" mocap="true" pos="0.3 0.3 0">
      <geom type="cylinder" pos="0 0 0.004" size="0.06 0.004" rgba="0.98 0.98 0.98 1" solref="0.01 1"/>
    </body>
    <body name="tray" mocap="true" pos="0.3 -0.3 0">
      <geom class="tray" pos="0 0 0.002" size="0.055 0.055 0.002"/>
      <geom class="tray" pos="0.0575 0 0.01" size="0.0025 0.06 0.01"/>
      <geom class="tray" pos="-0.0575 0 0.01" size="0.0025 0.06 0.01"/>
      <geom class="tray" pos="0 0.0575 0.01" size="0.06 0.0025 0.01"/>
      <geom class="tray" pos="0 -0.0575 0.01" size="0.06 0.0025 0.01"/>
    </body>
  </worldbody>
</mujoco>
