"""An SO-101's dataset and a checkpoint's description, as LeRobot writes them, without a model."""

import json

import numpy as np
from safetensors.numpy import save_file

from vla_ros.contract import Action, Camera, Contract, Force, Gripper

CAMERAS, HEIGHT, WIDTH = ("scene", "wrist"), 48, 64
MOTORS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
COLUMNS = tuple(f"{motor}.pos" for motor in MOTORS)
JOINTS = tuple(f"{motor}_joint" for motor in MOTORS)
STOCK = {"fps": "30", "units": "degrees", "gripper": "100,0", "joints": ",".join(JOINTS)}
DEGREES = np.array([10.0, -40.0, 35.0, 60.0, -5.0, 30.0])
RADIANS = np.array([0.2, -0.7, 0.6, 1.0, -0.1, 0.5])


def figures(mean, std):
    mean = np.asarray(mean, np.float32)
    std = np.broadcast_to(np.float32(std), mean.shape).copy()
    low, high = mean - 2 * std, mean + 2 * std
    return {"mean": mean, "std": std, "min": low, "max": high, "q01": low, "q99": high}


def statistics(mean=DEGREES, std=12.0, cameras=CAMERAS, force=0):
    image = figures(np.reshape([0.48, 0.45, 0.4], (3, 1, 1)), 0.22)
    return {
        **{f"observation.images.{name}": image for name in cameras},
        "observation.state": figures([*mean, *np.linspace(-2, 2, force)], std),
        "action": figures(mean + std / 10, std * 1.1),
    }


def exported_contract(force=False):
    return Contract(
        cameras=tuple(Camera(name=name) for name in CAMERAS),
        state_joints=JOINTS,
        frame_period_ns=66_666_667,
        force=Force(window_ns=300_000_000) if force else None,
        action=Action(
            space="joint_absolute",
            joints=JOINTS[:5],
            gripper=Gripper(open=1, closed=0),
            chunk_length=1,
        ),
    )


def write_json(path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, default=np.ndarray.tolist))
    return path


def edit_json(path, **changes):
    write_json(path, json.loads(path.read_text()) | changes)


def write_dataset(root, stats, *, state=COLUMNS, action=COLUMNS, fps=30, contract=None):
    features = {key: {"shape": [HEIGHT, WIDTH, 3]} for key in stats if "images" in key}
    for key, names in (("observation.state", state), ("action", action)):
        features[key] = {"shape": [len(stats[key]["mean"])], "names": names}
    write_json(root / "meta/info.json", {"fps": fps, "features": features})
    write_json(root / "meta/stats.json", stats)
    if contract:
        contract.save(root / "meta")
    return root


def trained_on(folder, root, **more):
    write_json(
        folder / "train_config.json", {"dataset": {"repo_id": "a/b", "root": str(root)}, **more}
    )


def write_description(folder, kind="act", *, stats=None, inputs=None, rename=None, **config):
    """Write all of a checkpoint but its weights. An input of None is left out."""
    stats = stats or statistics()
    forms = {
        **{f"observation.images.{name}": ("VISUAL", (3, HEIGHT, WIDTH)) for name in CAMERAS},
        "observation.state": ("STATE", stats["observation.state"]["mean"].shape),
        **(inputs or {}),
    }
    features = {key: {"type": form[0], "shape": form[1]} for key, form in forms.items() if form}
    outputs = {"action": {"type": "ACTION", "shape": stats["action"]["mean"].shape}}
    modes = dict.fromkeys(("VISUAL", "STATE", "ACTION"), "MEAN_STD")
    defaults = {"chunk_size": 50, "n_action_steps": 50}
    if kind == "diffusion":
        defaults = {"n_obs_steps": 2, "n_action_steps": 8}
    elif kind != "act":
        defaults |= {"max_state_dim": 32, "max_action_dim": 32}
        modes["VISUAL"] = "IDENTITY"
    described = {"input_features": features, "output_features": outputs, **defaults, **config}
    write_json(folder / "config.json", {"type": kind, "normalization_mapping": modes, **described})
    flat = {f"{key}.{name}": value for key, own in stats.items() for name, value in own.items()}
    save_file(flat, folder / "statistics.safetensors")
    step = {
        "config": {"features": features | outputs, "norm_map": modes},
        "state_file": "statistics.safetensors",
    }
    renaming = {
        "registry_name": "rename_observations_processor",
        "config": {"rename_map": rename or {}},
    }
    before = [renaming, {"registry_name": "normalizer_processor", **step}]
    write_json(folder / "policy_preprocessor.json", {"steps": before})
    after = [{"registry_name": "unnormalizer_processor", **step}]
    write_json(folder / "policy_postprocessor.json", {"steps": after})
    return folder
