"""Seeded faults in simulated time, and their checker. docs/performance.md has the results.

The timeline, scheduler, supervisor and simulated controller are the real ones. The arm is a UR5e
with a lag of 10 to 40 ms and no other dynamics. The policy is a script that reads a goal from a
6-pixel image, reaches it, grips and returns.

Scenarios differ in their limits, controller, control rate, latency, speed slider, clock offsets,
inference time, mode and number of arms. Every link jitters and loses one message in 200, and the
sensors are noisy and biased. A benign scenario has nothing more, and must finish the task without
leaving `running`. A fault scenario adds two to five of these, and usually a hasty operator:

- Any link: loss, silence, delay, duplicates, reordering, a frozen message, NaN or stuck readings.
- The host's, driver's or cameras' clock, or all three: a jump of up to an hour, either way.
- The arm: a wall, a spike of force or torque, a blockage, a moved slider.
- The policy: bad values, shapes, times, joints and stamps, far targets, oscillation, floods, a
  crash, a hang or death.
- The operator: any service call, a halt, a new instruction, the episode's timeout.

The checker imports nothing from `vla_ros.motion`, and sees only the messages and the ground truth.

- Limits. It rebuilds each command with its seam, and checks position, velocity, acceleration and
  jerk to 0.1%, and the workspace and floor by MuJoCo's kinematics. A command ends at rest, and from
  rest starts within 0.005 rad of the last command or the measured arm. The one that tells an arm
  that is paused, or off its command, to stay where it is, is exempt from the rates, and counted.
- Stops. The command must rest within 0.5 s of trajectory time from when a stop is due, and the arm
  0.2 s later, plus any delay of the command. After a fault nothing moves until a reset and a start.
- Chunks. Each signs its gripper targets, which shows whether one is followed that is malformed,
  far, too old, or from before a stop.
- The controller rejects nothing that arrives in time, and its undisturbed reference keeps every
  limit but jerk.

test_campaign.py shows that the checker catches broken commands and disabled guards.
"""
