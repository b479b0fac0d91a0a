<?xml version="1.0" encoding="UTF-8"?>
<!-- Until a killed node's lease ends, by default after 20 s, Fast DDS opens its full shared-memory
     port anew for every message. That takes a third of a core from the simulator. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="short_lease" is_default_profile="true">
    <rtps>
      <builtin>
        <discovery_config>
          <leaseDuration><sec>5</sec></leaseDuration>
          <leaseAnnouncement><sec>0</sec><nanosec>500000000</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
