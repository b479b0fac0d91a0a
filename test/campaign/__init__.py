"""Seeded fault scenarios in simulated time, and their checker. docs/campaign.md has the method."""
