# A vehicle with six cameras. The planner runs alone, and publishes on vla/plan.
# docs/reference/config.md describes every key.
/**:
  ros__parameters:
    version: 1

    cameras:
      front:
        topic: cam_front/image_raw
      front_left:
        topic: cam_front_left/image_raw
      front_right:
        topic: cam_front_right/image_raw
      back_left:
        topic: cam_back_left/image_raw
      back_right:
        topic: cam_back_right/image_raw
      back:
        topic: cam_back/image_raw

    planner:
      kind: senna
      checkpoint: rb93dett/Senna
      # Each camera under its own label. Senna's evaluation script has another order:
      # [front, front_right, front_left, back, back_left, back_right]
      views: [front, front_left, front_right, back_left, back_right, back]
      values:
        speed:
          topic: vehicle/speed  # std_msgs/Float64, in m/s
          stale_s: 0.5
        command:
          topic: navigation/command  # std_msgs/String, such as "go straight"
      period_s: 0.5
      expires_s: 3.0  # a plan is for the next three seconds
