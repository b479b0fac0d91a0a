<!-- The cell with a sprung button of 80 mm travel. Its click is in vla_ros.sim.button. -->
<mujoco model="press_cell">
  <include file="ur5e_cell.xml"/>
  <worldbody>
    <body name="button" mocap="true" pos="0.3 0.3 0">
      <geom class="dark" fromto="0 0 0 0 0 0.008" size="0.036"/>
      <body name="cap" pos="0 0 0.1" gravcomp="1">
        <joint name="button" type="slide" axis="0 0 -1" range="0 0.08" stiffness="60"
               springref="-0.03" damping="4" armature="0.05" solreflimit="0.005 1"/>
        <geom type="cylinder" fromto="0 0 -0.012 0 0 0" size="0.03" mass="0.03" contype="0"
              rgba="0.05 0.80 0.80 1" solref="0.01 1"/>
        <geom class="tube" fromto="0 0 -0.1 0 0 -0.012" size="0.012"/>
      </body>
    </body>
  </worldbody>
</mujoco>
