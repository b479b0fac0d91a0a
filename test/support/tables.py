"""Small datasets in the layouts of LeRobot, ALOHA and robomimic. A picture's red tells its row."""

import json

import cv2
import h5py
import numpy as np
import pyarrow as pa
from pyarrow import parquet

from vla_ros.recordings.lerobot_video import VideoWriter
from vla_ros.recordings.lerobot_writer import DatasetWriter, Row

SHAPE = (16, 24, 3)
OSC = {"type": "OSC_POSE", "input_max": 1, "output_max": [0.05] * 3 + [0.5] * 3}


def picture(row):
    return np.full(SHAPE, (row * 8 % 256, 30, 200), np.uint8)


def rows_shown(frames):
    frames = np.asarray(frames)
    assert abs(frames[..., 2].mean() - 200) < 6, "red and blue are swapped"
    return np.rint(frames[..., 0].mean(axis=(-1, -2)) / 8).astype(int).tolist()


def ramp(rows, width):
    """Column c of row r is (r + 100 c) / 1000."""
    return (np.arange(rows)[:, None] + 100 * np.arange(width)) / 1000


def lerobot(folder, state, actions, names=("a", "b", "g"), fps=30, cameras=(), more=None):
    """Write one episode with the product's own writer. `names` may be a pair of lists."""
    pair = names if isinstance(names[0], tuple | list) else (names, names)
    writer = DatasetWriter(folder, fps, {"observation.state": pair[0], "action": pair[1]})
    columns = {"observation.state": state, "action": actions, **(more or {})}
    rows = [
        Row(
            "stack",
            {f"observation.images.{name}": picture(row) for name in cameras},
            {key: np.asarray(values[row], np.float64) for key, values in columns.items()},
        )
        for row in range(len(state))
    ]
    writer.add_episode(rows, {})
    writer.finish()
    return folder


def edit_info(folder, **changes):
    path = folder / "meta/info.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def edit_rows(folder, change):
    """`change` maps the first episode's Arrow table to another, whose length is then listed."""
    path = folder / "data/chunk-000/file-000.parquet"
    parquet.write_table(rows := change(parquet.read_table(path)), path)
    path = folder / "meta/episodes/chunk-000/file-000.parquet"
    (listed,) = parquet.read_table(path).to_pylist()
    parquet.write_table(pa.Table.from_pylist([{**listed, "length": len(rows)}]), path)


def shared_files(folder, lengths=(7, 12, 5)):
    """Write v3.0 as LeRobot does: one table in small row groups, and one video, for all episodes.

    The camera `top` is the video, and `inset` is PNG files within the table.
    """
    total, starts = sum(lengths), np.cumsum([0, *lengths]).tolist()
    for name in ("data/chunk-000", "meta/episodes/chunk-000", "videos/observation.images.top"):
        (folder / name).mkdir(parents=True)
    video = VideoWriter(folder / "videos/observation.images.top/0.mp4", 10, SHAPE)
    for row in range(total):
        video.add(picture(row))
    video.close()
    files = [cv2.imencode(".png", picture(row)[..., ::-1])[1].tobytes() for row in range(total)]
    rows = {
        "state": ramp(total, 2).tolist(),
        "action.arm": ramp(total, 2).tolist(),
        "action.gripper": np.arange(total) % 2,
        "observation.wrench": ramp(total, 12).reshape(total, 2, 6).tolist(),
        "observation.images.inset": [{"bytes": data, "path": "gone.png"} for data in files],
        "episode_index": np.repeat(range(len(lengths)), lengths),
        "timestamp": np.concatenate([np.arange(n) / 10 for n in lengths]).astype(np.float32),
        "task_index": (np.arange(total) >= 10).astype(int),
    }
    parquet.write_table(pa.table(rows), folder / "data/chunk-000/0.parquet", row_group_size=5)
    tasks = pa.table({"task_index": [1, 0], "__index_level_0__": ["put down", "pick up"]})
    parquet.write_table(tasks, folder / "meta/tasks.parquet")
    place = {"chunk_index": 0, "file_index": 0}
    episodes = [
        {
            "episode_index": number,
            "length": length,
            **{f"data/{key}": value for key, value in place.items()},
            **{f"videos/observation.images.top/{key}": value for key, value in place.items()},
            "videos/observation.images.top/from_timestamp": starts[number] / 10,
        }
        for number, length in enumerate(lengths)
    ]
    listed = folder / "meta/episodes/chunk-000/file-000.parquet"
    parquet.write_table(pa.Table.from_pylist(episodes), listed)
    features = {
        "observation.images.top": {"dtype": "video", "shape": [3, 16, 24]},
        "observation.images.inset": {"dtype": "image", "shape": list(SHAPE)},
        "observation.images.depth": {"dtype": "video", "shape": [16, 24, 1]},
        "state": {"dtype": "float32", "shape": [2], "names": {"pan": 0, "lift": 1}},
        "action.arm": {"dtype": "float32", "shape": [2], "names": {"motors": ["pan", "lift"]}},
        "action.gripper": {"dtype": "int64", "shape": [1], "names": None},
        "observation.wrench": {"dtype": "float32", "shape": [2, 6]},
    }
    info = {
        "codebase_version": "v3.0",
        "fps": 10,
        "features": features,
        "data_path": "data/chunk-{chunk_index:03d}/{file_index}.parquet",
        "video_path": "videos/{video_key}/{file_index}.mp4",
    }
    (folder / "meta/info.json").write_text(json.dumps(info))
    return folder


def aloha(path, rows=10, width=14, compressed=False):
    """As ALOHA's recorder does, hand RGB to OpenCV, and pad each JPEG file with zeros."""
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = [picture(row) for row in range(rows)]
    if compressed:
        files = [cv2.imencode(".jpg", frame)[1] for frame in frames]
        frames = [np.pad(data, (0, 1000 - len(data))) for data in files]
    with h5py.File(path, "w") as file:
        file.attrs.update(sim=False, compress=compressed)
        file["observations/qpos"] = file["observations/qvel"] = ramp(rows, width)
        file["action"] = ramp(rows, width) + 0.001
        file["observations/images/cam_high"] = np.array(frames)
    return path


def robomimic(path, actions, controller=OSC, demos=("demo_0",)):
    rows = len(actions)
    with h5py.File(path, "w") as file:
        settings = {"robots": ["Panda"], "control_freq": 20, "controller_configs": controller}
        file.create_group("data").attrs["env_args"] = json.dumps({"env_kwargs": settings})
        for name in demos:
            demo = file.create_group(f"data/{name}")
            demo.attrs["ep_meta"] = json.dumps({"lang": f"do {name}"})
            demo["actions"], demo["states"] = actions, ramp(rows, 30)
            demo["obs/object"], demo["obs/robot0_eef_pos"] = ramp(rows, 10), ramp(rows, 3)
            demo["obs/robot0_joint_pos"] = ramp(rows, 7)
            demo["obs/robot0_gripper_qpos"] = -ramp(rows, 2)
            demo["obs/robot0_ee_force"] = ramp(rows, 3)
            demo["obs/robot0_ee_torque"] = -ramp(rows, 3)
            demo["obs/agentview_image"] = np.array([picture(row) for row in range(rows)])
            demo["obs/agentview_depth"] = np.zeros((rows, 16, 24, 1), np.float32)
    return path
