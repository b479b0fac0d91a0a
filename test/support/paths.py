"""Where the project is, for tests at any depth."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
