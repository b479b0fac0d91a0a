"""LeRobot datasets and HDF5 episodes, read as tables with a row for each frame."""

from vla_ros.recordings.datasets.finding import find_recordings, is_dataset, open_dataset
from vla_ros.recordings.datasets.table import Episode, Table

__all__ = ["Episode", "Table", "find_recordings", "is_dataset", "open_dataset"]
