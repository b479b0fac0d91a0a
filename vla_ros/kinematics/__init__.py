"""The arm's geometry: its chain, inverse kinematics and workspace."""
