"""ROS messages to arrays and back: serialised ones, and rclpy's and rosbags' classes alike."""
