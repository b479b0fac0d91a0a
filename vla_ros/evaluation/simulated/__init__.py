"""Closed-loop episodes on the simulated cell, and their video."""
