"""What a policy sees, before and after its frames are decoded."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vla_ros.contract import Camera, Contract
from vla_ros.timeline.force import Window, Wrench
from vla_ros.timeline.frames import Frame


@dataclass(frozen=True, eq=False)
class Underway:
    """The rest of the chunk that the arm is following, for a model that can continue it.

    Attributes:
        actions: (steps, dimensions), at least one step, as `predict` would give them for this
            observation: row j is due when the new chunk's row j is.
        delay_steps: How many steps will have begun before the new chunk can take over. It may
            exceed the steps that are left.
    """

    actions: NDArray[np.float64]
    delay_steps: int


@dataclass(frozen=True, eq=False)
class Observation:
    """The world at `stamp_ns`, over H history slots, oldest first.

    Attributes:
        stamp_ns: Time of the newest lead-camera frame.
        instruction: The task, as the user gave it.
        images: For each camera, (H, height, width, 3) RGB.
        state: (H, joints), in the order of the contract's `state_joints`.
        mask: (H,), false where a slot lacked frames or force, and repeats the next newer one's.
        force: (H, features, 6) after tare, or None if the contract has no force.
        tare: The sensor's offset, in its driver's sign, that was taken off `force`.
        underway: For real-time chunking; None from rest, in synchronous mode and offline.
    """

    stamp_ns: int
    instruction: str
    images: dict[str, NDArray[np.uint8]]
    state: NDArray[np.float64]
    mask: NDArray[np.bool_]
    force: NDArray[np.float32] | None = None
    tare: Wrench | None = None
    underway: Underway | None = None


@dataclass(frozen=True, eq=False)
class Slot:
    """One instant of the history: a frame for each camera, and the joints at their time."""

    frames: tuple[Frame, ...]
    state: list[float]


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The samples chosen for one observation. Cheap to make, and safe to hand to a thread."""

    contract: Contract
    stamp_ns: int
    instruction: str
    slots: list[Slot]
    mask: list[bool]
    force_windows: list[Window]
    tare: Wrench | None

    def observation(self) -> Observation:
        """Decode the frames and summarise the force. Raises MessageError for a bad image."""
        force = None
        if self.contract.force is not None and self.tare is not None:
            features = self.contract.force.features
            force = np.array(
                [window.features(self.tare, features) for window in self.force_windows]
            )
        return Observation(
            stamp_ns=self.stamp_ns,
            instruction=self.instruction,
            images={
                camera.name: np.array([slot.frames[index].pixels(camera) for slot in self.slots])
                for index, camera in enumerate(self.contract.cameras)
            },
            state=np.array([slot.state for slot in self.slots], dtype=np.float64),
            mask=np.array(self.mask),
            force=force,
            tare=self.tare,
        )


@dataclass(frozen=True, eq=False)
class Draft:
    """The samples that a decision has so far, while it waits for the rest."""

    contract: Contract
    stamp_ns: int
    frames: list[tuple[Frame, Camera]]
    force_windows: list[Window]
    tare: Wrench | None

    def prepare(self) -> None:
        """Spend the wait on work that `Snapshot.observation` then finds done."""
        for frame, camera in self.frames:
            frame.pixels(camera)
        if self.contract.force is not None and self.tare is not None:
            for window in self.force_windows:
                window.features(self.tare, self.contract.force.features)
