"""Slow decisions from several views, out of a fixed vocabulary."""
