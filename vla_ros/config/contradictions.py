"""Where a robot's config and a checkpoint's contract disagree."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from vla_ros.contract import Contract

if TYPE_CHECKING:
    from vla_ros.config.robot import Config


def contradictions(config: "Config", contract: Contract) -> Iterator[str]:
    """Yield each as whole sentences, with both values."""
    yield from _of_sampling(config, contract)
    yield from _of_cameras(config, contract)
    yield from _of_arms(config, contract)
    if config.motion.temporal_ensemble is not None and config.mode_for(contract) == "synchronous":
        yield (
            "motion.temporal_ensemble averages chunks that overlap, and in synchronous mode "
            "none do. Set motion.mode to asynchronous."
        )
    if contract.force and not config.force:
        yield (
            "The checkpoint reads force, but the config has no force section. Add one, or use a "
            "checkpoint trained with `--force none`."
        )


def _of_sampling(config: "Config", contract: Contract) -> Iterator[str]:
    trained = {
        "frame_rate_hz": 1e9 / contract.frame_period_ns,
        "history": contract.history,
        "history_skip": contract.history_skip,
        "decision_skip": contract.decision_skip,
        "action_skip": contract.action_skip,
        "chunk_length": contract.action.chunk_length,
        "force_window_s": contract.force_window_ns / 1e9,
    }
    for key, theirs in trained.items():
        ours = getattr(config.sampling, key)
        if ours is not None and abs(ours - theirs) > 0.002 * theirs:
            yield (
                f"sampling.{key} is {ours:g}, but the checkpoint's contract has {theirs:g}. "
                "Remove the setting, or use a checkpoint trained with it."
            )


def _of_cameras(config: "Config", contract: Contract) -> Iterator[str]:
    for camera in contract.cameras:
        if camera.name not in config.cameras:
            yield (
                f"The checkpoint needs a camera named '{camera.name}'; cameras has "
                f"{', '.join(config.cameras)}. Add it, or rename the one with that view."
            )
    if not contract.cameras:
        yield (
            "The checkpoint's contract has no camera, but a robot is sampled at a camera's "
            "frames. Train on recordings that have one."
        )


def _of_arms(config: "Config", contract: Contract) -> Iterator[str]:
    if contract.action.second_arm and not config.second_arm:
        yield (
            "The checkpoint moves two arms, but the config has no second_arm section. Add one, or "
            "use a checkpoint for one arm."
        )
    elif config.second_arm and not contract.action.second_arm:
        yield (
            "The checkpoint moves one arm, but the config has a second_arm. Use a config with "
            "only the arm that is to move, or a checkpoint for two."
        )
    arms = zip(("", "second_"), contract.action.each_arm(), config.each_arm(), strict=False)
    for prefix, action, one in arms:
        if set(action.joints) != set(one.arm.joints):
            yield (
                f"{prefix}arm.joints is {', '.join(one.arm.joints)}, but the checkpoint moves "
                f"{', '.join(action.joints)}. If it is another robot's, give one for this robot: "
                "`vla-ros train` makes one from recordings."
            )
        if action.gripper and not one.gripper:
            yield (
                f"The checkpoint moves a gripper, but the config has no {prefix}gripper. Add that "
                "section, or use a checkpoint trained without one."
            )
