"""Measures how well a policy does."""
