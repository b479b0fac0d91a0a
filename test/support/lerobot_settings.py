"""Settles a LeRobot checkpoint's settings from its files, without LeRobot."""

from vla_ros.policies.lerobot.files import CheckpointFiles
from vla_ros.policies.lerobot.options import LeRobotOptions
from vla_ros.policies.lerobot.settings import resolve_settings

from support.lerobot_files import (
    JOINTS,
    MOTORS,
    RADIANS,
    exported_contract,
    statistics,
    trained_on,
    write_dataset,
    write_description,
    write_json,
)

EXPORTED = statistics(RADIANS, 0.2)


def settled(folder, preset=None, **options):
    return resolve_settings(CheckpointFiles(folder), preset, LeRobotOptions.parse(options))


def from_export(tmp_path, kind="act", stats=EXPORTED, state=JOINTS, **config):
    contract = exported_contract(force=True)
    write_dataset(tmp_path / "data", stats, state=state, action=JOINTS, fps=15, contract=contract)
    folder = write_description(tmp_path / "policy", kind, stats=stats, **config)
    trained_on(folder, tmp_path / "data")
    return folder


def calibration(folder, **changes):
    motors = {name: {"id": 1, "range_min": 1024, "range_max": 3071} for name in MOTORS}
    return str(write_json(folder / "arm.json", motors | changes))
