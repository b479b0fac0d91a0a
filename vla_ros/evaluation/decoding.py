"""Decodes frames on other cores. OpenCV gives each image one core, and frees the GIL.

A frame keeps its pixels, so this changes only when they are made.
"""

from concurrent.futures import ThreadPoolExecutor

from vla_ros.timeline import Snapshot

# Two threads beside the caller's, so that three cameras are decoded at once.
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
