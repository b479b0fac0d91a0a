"""Thin ROS shells around the parts. Nothing else imports rclpy."""
