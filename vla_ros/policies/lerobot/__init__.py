"""The `lerobot` back end. Only `model` imports LeRobot, and docs/policies.md is the manual."""
