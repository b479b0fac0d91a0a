"""Recorded episodes: reading and writing."""
