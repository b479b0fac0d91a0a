rosbag2_bagfile_information:
  version: 6
  storage_identifier: mcap
  starting_time:
    nanoseconds_since_epoch: 1700000000000000000
  duration:
    nanoseconds: 4220000000
  message_count: 929
  topics_with_message_count:
  - topic_metadata:
      name: /vla/instruction
      type: std_msgs/msg/String
      serialization_format: cdr
      offered_qos_profiles: "- history: 1\n  depth: 10\n  reliability: 1\n  durability:\
        \ 2\n  liveliness: 1\n  deadline:\n    sec: 9223372036\n    nsec: 854775807\n\
        \  lifespan:\n    sec: 9223372036\n    nsec: 854775807\n  liveliness_lease_duration:\n\
        \    sec: 9223372036\n    nsec: 854775807\n  avoid_ros_namespace_conventions:\
        \ false\n"
    message_count: 1
  - topic_metadata:
      name: /joint_states
      type: sensor_msgs/msg/JointState
      serialization_format: cdr
      offered_qos_profiles: "- history: 1\n  depth: 10\n  reliability: 1\n  durability:\
        \ 2\n  liveliness: 1\n  deadline:\n    sec: 9223372036\n    nsec: 854775807\n\
        \  lifespan:\n    sec: 9223372036\n    nsec: 854775807\n  liveliness_lease_duration:\n\
        \    sec: 9223372036\n    nsec: 854775807\n  avoid_ros_namespace_conventions:\
        \ false\n"
    message_count: 212
  - topic_metadata:
      name: /left/wrench
      type: geometry_msgs/msg/WrenchStamped
      serialization_format: cdr
      offered_qos_profiles: "- history: 1\n  depth: 10\n  reliability: 1\n  durability:\
        \ 2\n  liveliness: 1\n  deadline:\n    sec: 9223372036\n    nsec: 854775807\n\
        \  lifespan:\n    sec: 9223372036\n    nsec: 854775807\n  liveliness_lease_duration:\n\
        \    sec: 9223372036\n    nsec: 854775807\n  avoid_ros_namespace_conventions:\
        \ false\n"
    message_count: 212
  - topic_metadata:
      name: /right/wrench
      type: geometry_msgs/msg/WrenchStamped
      serialization_format: cdr
      offered_qos_profiles: "- history: 1\n  depth: 10\n  reliability: 1\n  durability:\
        \ 2\n  liveliness: 1\n  deadline:\n    sec: 9223372036\n    nsec: 854775807\n\
        \  lifespan:\n    sec: 9223372036\n    nsec: 854775807\n  liveliness_lease_duration:\n\
        \    sec: 9223372036\n    nsec: 854775807\n  avoid_ros_namespace_conventions:\
        \ false\n"
    message_count: 212
  - topic_metadata:
      name: /pad
      type: std_msgs/msg/Float32MultiArray
      serialization_format: cdr
      offered_qos_profiles: "- history: 1\n  depth: 10\n  reliability: 1\n  durability:\
        \ 2\n  liveliness: 1\n  deadline:\n    sec: 9223372036\n    nsec: 854775807\n\
        \  lifespan:\n    sec: 9223372036\n    nsec: 854775807\n  liveliness_lease_duration:\n\
        \    sec: 9223372036\n    nsec: 854775807\n  avoid_ros_namespace_conventions:\
        \ false\n"
    message_count: 212
  - topic_metadata:
      name: /scene/image_raw
      type: sensor_msgs/msg/Image
      serialization_format: cdr
      offered_qos_profiles: "- history: 1\n  depth: 10\n  reliability: 1\n  durability:\
        \ 2\n  liveliness: 1\n  deadline:\n    sec: 9223372036\n    nsec: 854775807\n\
        \  lifespan:\n    sec: 9223372036\n    nsec: 854775807\n  liveliness_lease_duration:\n\
        \    sec: 9223372036\n    nsec: 854775807\n  avoid_ros_namespace_conventions:\
        \ false\n"
    message_count: 43
  - topic_metadata:
      name: /vla/force_offset
      type: geometry_msgs/msg/WrenchStamped
      serialization_format: cdr
      offered_qos_profiles: "- history: 1\n  depth: 1\n  reliability: 1\n  durability:\
        \ 1\n  liveliness: 1\n  deadline:\n    sec: 9223372036\n    nsec: 854775807\n\
        \  lifespan:\n    sec: 9223372036\n    nsec: 854775807\n  liveliness_lease_duration:\n\
        \    sec: 9223372036\n    nsec: 854775807\n  avoid_ros_namespace_conventions:\
        \ false\n"
    message_count: 1
  - topic_metadata:
      name: /vla/second_force_offset
      type: geometry_msgs/msg/WrenchStamped
      serialization_format: cdr
      offered_qos_profiles: "- history: 1\n  depth: 1\n  reliability: 1\n  durability:\
        \ 1\n  liveliness: 1\n  deadline:\n    sec: 9223372036\n    nsec: 854775807\n\
        \  lifespan:\n    sec: 9223372036\n    nsec: 854775807\n  liveliness_lease_duration:\n\
        \    sec: 9223372036\n    nsec: 854775807\n  avoid_ros_namespace_conventions:\
        \ false\n"
    message_count: 1
  - topic_metadata:
      name: /vla/state
      type: std_msgs/msg/String
      serialization_format: cdr
      offered_qos_profiles: "- history: 1\n  depth: 1\n  reliability: 1\n  durability:\
        \ 1\n  liveliness: 1\n  deadline:\n    sec: 9223372036\n    nsec: 854775807\n\
        \  lifespan:\n    sec: 9223372036\n    nsec: 854775807\n  liveliness_lease_duration:\n\
        \    sec: 9223372036\n    nsec: 854775807\n  avoid_ros_namespace_conventions:\
        \ false\n"
    message_count: 2
  - topic_metadata:
      name: /left/commands
      type: std_msgs/msg/Float64MultiArray
      serialization_format: cdr
      offered_qos_profiles: "- history: 1\n  depth: 10\n  reliability: 1\n  durability:\
        \ 2\n  liveliness: 1\n  deadline:\n    sec: 9223372036\n    nsec: 854775807\n\
        \  lifespan:\n    sec: 9223372036\n    nsec: 854775807\n  liveliness_lease_duration:\n\
        \    sec: 9223372036\n    nsec: 854775807\n  avoid_ros_namespace_conventions:\
        \ false\n"
    message_count: 16
  - topic_metadata:
      name: /right/commands
      type: std_msgs/msg/Float64MultiArray
      serialization_format: cdr
      offered_qos_profiles: "- history: 1\n  depth: 10\n  reliability: 1\n  durability:\
        \ 2\n  liveliness: 1\n  deadline:\n    sec: 9223372036\n    nsec: 854775807\n\
        \  lifespan:\n    sec: 9223372036\n    nsec: 854775807\n  liveliness_lease_duration:\n\
        \    sec: 9223372036\n    nsec: 854775807\n  avoid_ros_namespace_conventions:\
        \ false\n"
    message_count: 16
  - topic_metadata:
      name: /vla/outcome
      type: std_msgs/msg/String
      serialization_format: cdr
      offered_qos_profiles: "- history: 1\n  depth: 10\n  reliability: 1\n  durability:\
        \ 2\n  liveliness: 1\n  deadline:\n    sec: 9223372036\n    nsec: 854775807\n\
        \  lifespan:\n    sec: 9223372036\n    nsec: 854775807\n  liveliness_lease_duration:\n\
        \    sec: 9223372036\n    nsec: 854775807\n  avoid_ros_namespace_conventions:\
        \ false\n"
    message_count: 1
  compression_format: ''
  compression_mode: ''
  relative_file_paths:
  - episode_00000_0.mcap
  files:
  - path: episode_00000_0.mcap
    starting_time:
      nanoseconds_since_epoch: 1700000000000000000
    duration:
      nanoseconds: 4220000000
    message_count: 929
  custom_data:
    vla_ros_format: '1'
