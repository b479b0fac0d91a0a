"""The `lerobot` back end. Only `model` imports LeRobot, and docs/lerobot.md is the manual."""
