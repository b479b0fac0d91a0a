"""What the model sees, for people to look at."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[np.uint8]


def side_by_side(images: Iterable[Pixels]) -> Pixels:
    """Join RGB images from left to right, unscaled, with black below the shorter ones."""
    images = list(images)
    height = max(len(image) for image in images)
    return np.hstack([np.pad(each, ((0, height - len(each)), (0, 0), (0, 0))) for each in images])


def save(images: Mapping[str, Pixels], folder: Path) -> list[Path]:
    """Write a PNG for each camera, with its history slots from the oldest on the left."""
    paths = [folder / f"{quote(name, safe='')[:200]}.png" for name in images]
    for path, slots in zip(paths, images.values(), strict=True):
        Image.fromarray(side_by_side(slots)).save(path)
    return paths
