"""Drafts a robot's file from what a bag holds."""
