<?xml version="1.0" encoding="UTF-8"?>
<!--
  Fast DDS's default shared-memory segment, 512 KiB, is smaller than one VGA image, so most
  best-effort images never arrive. The segment is the publisher's: start the camera's driver with
  FASTDDS_DEFAULT_PROFILES_FILE (up to Jazzy, FASTRTPS_DEFAULT_PROFILES_FILE) set to this file's
  path. It takes 34 MiB of /dev/shm for each process.

  Fast DDS sends through the first shared-memory transport, and puts its own after this one (from
  2.6.7 on). Do not add a network transport: on Humble it would undo ROS_LOCALHOST_ONLY.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_images" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
