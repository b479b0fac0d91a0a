"""Reads the metadata of a LeRobot v2.0, v2.1 or v3.0 dataset, without the lerobot package."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyarrow import parquet

from vla_ros.contract import CONTRACT_FILE, FORCE, Contract, Sensor
from vla_ros.errors import RecordingError
from vla_ros.policies.lerobot.value_names import sensors_at_end
from vla_ros.recordings.datasets import lerobot_features as features
from vla_ros.recordings.datasets.lerobot_episode import Layout, LeRobotEpisode
from vla_ros.recordings.datasets.lerobot_vectors import Vector, read_modality, state_and_actions
from vla_ros.recordings.datasets.paths import fill_template, path_inside
from vla_ros.recordings.datasets.table import (
    Table,
    checked_length,
    checked_rate,
    gripper_columns,
    left_out,
    outcome_in,
    reading,
)

_VERSIONS = ("v2.0", "v2.1", "v3.0")
# No more of info.json is read, so that a wrong file cannot fill the memory.
_MAX_INFO_BYTES = 16 << 20

Record = Mapping[str, Any]


def read_lerobot(root: Path) -> Table:
    """Open the dataset in the folder `root`. Rows and videos are read later, by each episode."""
    info_path = path_inside(root, "meta/info.json")
    modality = read_modality(modality_path := path_inside(root, "meta/modality.json"))
    with reading(info_path, "a LeRobot dataset's description"):
        with info_path.open("rb") as file:
            info = json.loads(file.read(_MAX_INFO_BYTES))
        if (version := info["codebase_version"]) not in _VERSIONS:
            raise RecordingError(
                f"{root} is a LeRobot dataset of version {version!r}, and only "
                f"{', '.join(_VERSIONS)} are read. Convert it with LeRobot's scripts."
            )
        described, fps = info["features"], checked_rate(info["fps"], info_path)
        cameras, force = features.cameras(described), features.force_keys(described)
        state, actions = state_and_actions(described, modality)
        force_features = features.force_features(described, force[0]) if force else ()

    tasks_path = path_inside(
        root, "meta/tasks.parquet" if version == "v3.0" else "meta/tasks.jsonl"
    )
    episode_lists = [root / "meta/episodes.jsonl"]
    if version == "v3.0":
        episode_lists = sorted(root.glob("meta/episodes/*/*.parquet")) or [root / "meta/episodes"]
    episode_lists = [path_inside(root, path.relative_to(root)) for path in episode_lists]
    contract_path = path_inside(root, f"meta/{CONTRACT_FILE}")
    stored = Contract.load(contract_path) if contract_path.exists() else None
    state, in_state = _without_sensors(state, stored.all_sensors if stored else ())
    contract, contract_warnings = _exported_contract(stored, state.names, actions.names)
    described_sensors = contract.sensors if contract else ()
    sensors = tuple(each for each in described_sensors if features.has_sensor(described, each))
    for sensor in in_state:
        if sensor.name == FORCE:
            force_features = sensor.features
        else:
            sensors += (sensor,)
    layout = Layout(
        root=root,
        fps=fps,
        cameras=cameras,
        state=state,
        actions=actions,
        force=force,
        in_state={sensor.name: vector for sensor, vector in in_state.items()},
        tasks=_tasks(tasks_path),
        metadata=[
            path
            for path in (info_path, modality_path, tasks_path, contract_path, *episode_lists)
            if path.exists()
        ],
        marks_repeats=contract is not None and "repeated" in described,
    )
    listed = [episode for path in episode_lists for episode in _episodes(path, info, layout)]
    episodes, warnings = _present(root, listed)
    absent, video_warnings = _absent_cameras(episodes)
    grippers = gripper_columns(contract.action) if contract else None
    if unused := [*state.left_out, *actions.left_out]:
        warnings.append(f"Features left out, as neither an arm nor a gripper: {', '.join(unused)}.")
    return Table(
        path=root,
        kind="lerobot",
        episodes=episodes,
        fps=fps,
        cameras={name: view.size for name, view in cameras.items() if name not in absent},
        state_names=state.names,
        action_names=actions.names,
        state_grippers=state.grippers if grippers is None else grippers,
        action_grippers=actions.grippers if grippers is None else grippers,
        action_choices=actions.choices,
        has_force=bool(force or force_features),
        force_features=force_features,
        sensors=sensors,
        action=contract.action if contract else None,
        contract=contract,
        version=version,
        robot=str(info.get("robot_type") or "") or None,
        absent_cameras=absent,
        warnings=contract_warnings + warnings + video_warnings,
    )


def _without_sensors(
    state: Vector, sensors: Sequence[Sensor]
) -> tuple[Vector, dict[Sensor, Vector]]:
    """Split the state of `vla-ros export --in-state` into its joints, and each sensor's values."""
    found = sensors_at_end(state.names, sensors)
    start = count = len(state.names) - sum(math.prod(sensor.shape) for sensor in found)
    vectors = {}
    for sensor in found:
        stop = start + math.prod(sensor.shape)
        vectors[sensor], start = Vector(state.keys, state.width, state.order[start:stop]), stop
    grippers = tuple(column for column in state.grippers if column < count)
    joints = replace(state, order=state.order[:count], names=state.names[:count], grippers=grippers)
    return joints, vectors


def _exported_contract(
    contract: Contract | None, state_names: tuple[str, ...], action_names: tuple[str, ...]
) -> tuple[Contract | None, list[str]]:
    """Return the contract that `vla-ros export` wrote, if it still fits, and any warning.

    Other tools may edit a dataset's columns and copy the contract along unchanged.
    """
    if contract is None:
        return None, []
    if (
        contract.state_joints == state_names == action_names
        and contract.action.dimensions == len(action_names)
        and (contract.action.space, contract.action.scale) == ("joint_absolute", 1)
    ):
        return contract, []
    return None, [f"meta/{CONTRACT_FILE} is left out: it describes other columns."]


def _records(path: Path) -> Iterator[Record]:
    if path.suffix == ".jsonl":
        with path.open(encoding="utf-8-sig") as lines:
            yield from (json.loads(line) for line in lines if line.strip())
    else:
        with parquet.ParquetFile(path) as file:
            keys = [key for key in file.schema_arrow.names if not key.startswith("stats/")]
            yield from file.read(keys, use_threads=False).to_pylist()


def _tasks(path: Path) -> dict[int, str]:
    """Return each task's text by its number.

    pandas writes the text as the table's index, under the name `task` or `__index_level_0__`.
    """
    with reading(path, "a list of tasks"):
        return {
            int(record["task_index"]): text
            for record in (_records(path) if path.exists() else ())
            if isinstance(text := record.get("task", record.get("__index_level_0__")), str)
        }


def _episodes(path: Path, info: Record, layout: Layout) -> Iterator[LeRobotEpisode]:
    with reading(path, "a list of episodes"):
        for record in _records(path):
            number, videos = int(record["episode_index"]), {}
            name = f"episode_{number:06d}"
            for camera, view in layout.cameras.items():
                if view.is_video:
                    part = f"videos/{view.key}"
                    video = _file(layout.root, info, "video_path", record, part, view.key)
                    videos[camera] = video, float(record.get(f"{part}/from_timestamp", 0))
            tasks = record.get("tasks") or [""]
            yield LeRobotEpisode(
                name=name,
                length=checked_length(record["length"], f"{name} of {layout.root}"),
                layout=layout,
                data=_file(layout.root, info, "data_path", record, "data"),
                number=number if info["codebase_version"] == "v3.0" else None,
                videos=videos,
                task=tasks if isinstance(tasks, str) else str(tasks[0]),
                outcome=outcome_in(record),
            )


def _file(root: Path, info: Record, key: str, record: Record, part: str, video: str = "") -> Path:
    if info["codebase_version"] == "v3.0":
        fields = {name: int(record[f"{part}/{name}"]) for name in ("chunk_index", "file_index")}
    else:
        fields = {"episode_index": int(record["episode_index"])}
    with reading(root / "meta/info.json", f"a description with a usable {key}"):
        if "episode_index" in fields:
            fields["episode_chunk"] = fields["episode_index"] // int(info.get("chunks_size", 1000))
        return path_inside(root, fill_template(info[key], video_key=video, **fields))


def _present(
    root: Path, listed: Sequence[LeRobotEpisode]
) -> tuple[list[LeRobotEpisode], list[str]]:
    """Return the episodes whose rows are there, and a warning: a download may be partial."""
    episodes, faults = {}, []
    for episode in listed:
        if not episode.data.exists():
            faults.append(f"{episode.data} does not exist.")
        elif not episode.length:
            faults.append(f"{episode.name} has no rows.")
        else:
            episodes[episode.name] = episode
    if not episodes:
        raise RecordingError(f"{root} has no episodes: {[*faults, 'it lists none.'][0]}")
    return list(episodes.values()), left_out("Episodes", faults)


def _absent_cameras(episodes: Sequence[LeRobotEpisode]) -> tuple[tuple[str, ...], list[str]]:
    absent, warnings = [], []
    for camera in episodes[0].videos:
        lacking = [path for e in episodes if not (path := e.videos[camera][0]).exists()]
        if len(lacking) == len(episodes):
            absent.append(camera)
            warnings.append(f"The camera {camera!r} is left out: it has no video files.")
        elif lacking:
            warnings.append(
                f"The camera {camera!r} has no video for {len(lacking)} of {len(episodes)} "
                f"episodes. The first that is missing is {lacking[0]}."
            )
    return tuple(absent), warnings
