"""Seeded faults in simulated time, and their checker. docs/performance.md has the results."""
