"""The topics and services that the nodes share, relative to their namespace."""

INSTRUCTION = "vla/instruction"
ACTION_CHUNK = "vla/action_chunk"
STATE = "vla/state"
HALT = "vla/halt"
COMMANDED_TRAJECTORY = "vla/commanded_trajectory"
FORCE_OFFSET = "vla/force_offset"
OUTCOME = "vla/outcome"
START = "vla/start"
STOP = "vla/stop"
RESET = "vla/reset"
TARE = "vla/tare"
DIAGNOSTICS = "/diagnostics"

# JSON between our own nodes; not for other programs to rely on.
HEARTBEAT = "vla/internal/heartbeat"
MOTION_STATUS = "vla/internal/motion_status"
EPISODE = "vla/internal/episode"
