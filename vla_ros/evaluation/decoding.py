"""Decodes frames on other cores. OpenCV gives each image one core, and frees the GIL.

A frame keeps its pixels, so this changes only when they are made.
"""

from concurrent.futures import ThreadPoolExecutor

from vla_ros.timeline import Snapshot, Timeline

_DECODERS = ThreadPoolExecutor(2, "decoder")


def decode_now(snapshot: Snapshot) -> None:
    """Decode the cameras side by side. Raises MessageError for a bad image."""
    cameras = snapshot.contract.cameras

    def decode(index: int) -> None:
        for slot in reversed(snapshot.slots):
            slot.frames[index].pixels(cameras[index])

    others = _DECODERS.map(decode, range(1, len(cameras)))
    decode(0)
    list(others)


def decode_ahead(timeline: Timeline, stamp_ns: int) -> None:
    """Begin on the history that the decision after that of `stamp_ns` will probably need."""
    contract = timeline.contract
    step_ns = contract.history_skip * contract.frame_period_ns
    for age in range(1, contract.history):
        aim_ns = stamp_ns + contract.decision_period_ns - age * step_ns
        for camera, series in zip(contract.cameras, timeline.cameras.values(), strict=True):
            index = series.nearest(aim_ns, contract.frame_tolerance_ns)
            if index is not None and aim_ns < stamp_ns:
                _DECODERS.submit(series.values[index].pixels, camera)
