"""LeRobot and HDF5 datasets as sources of training rows (docs/reference/formats.md)."""

from vla_ros.training.loader.tables.source import table_sources

__all__ = ["table_sources"]
