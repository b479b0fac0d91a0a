"""Reads the files that are given as --image."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from vla_ros.contract import MAX_IMAGE_SIDE
from vla_ros.errors import InputError


def read_image(path: Path) -> NDArray[np.uint8]:
    """Return a file's RGB pixels, the way up that a viewer shows them."""
    try:
        with Image.open(path) as image:
            if max(image.size) > MAX_IMAGE_SIDE:
                raise InputError(f"{path} is over {MAX_IMAGE_SIDE} pixels a side.")
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I;16"):  # Pillow would clip it to white
                upright = Image.fromarray((np.array(upright) >> 8).astype(np.uint8))
            return np.array(upright.convert("RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the image {path}: {error}") from error
