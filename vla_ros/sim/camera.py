"""Renders by casting rays, so it needs no display or OpenGL and looks the same on any machine."""

import mujoco
import numpy as np
from numpy.typing import NDArray

from vla_ros.sim.scene import Scene

# RGB, from 0 to 1, where a ray hits nothing.
_BACKGROUND = (0.30, 0.32, 0.35)
# Shares of a surface's colour: what it shows in any case,
_AMBIENT = 0.40
# what it gains by facing the lamp,
_DIFFUSE = 0.45
# and what it gains by facing the camera.
_HEADLIGHT = 0.20
# Rays end here, well beyond the cell.
_FAR_M = 5.0


class RayCamera:
    """A pinhole camera of the model, with matte shading and no shadows."""

    def __init__(self, model: mujoco.MjModel, name: str, width: int, height: int) -> None:
        self._model = model
        self._id = model.camera(name).id
        self._shape = (height, width, 3)
        focal = height / 2 / np.tan(np.radians(model.cam_fovy[self._id]) / 2)
        x, y = np.meshgrid(np.arange(width) - (width - 1) / 2, (height - 1) / 2 - np.arange(height))
        rays = np.stack([x, y, np.full_like(x, -focal)], axis=-1).reshape(-1, 3)
        self._rays = rays / np.linalg.norm(rays, axis=1, keepdims=True)
        self._hits = np.empty(len(rays), np.int32)
        self._distances = np.empty(len(rays))
        self._normals = np.zeros((len(rays), 3))

    def render(self, data: mujoco.MjData, scene: Scene) -> NDArray[np.uint8]:
        """Return (height, width, 3) RGB."""
        rotation = data.cam_xmat[self._id].reshape(3, 3)
        rays = (self._rays @ rotation.T).reshape(-1)
        mujoco.mj_multiRay(
            self._model,
            data,
            pnt=data.cam_xpos[self._id],
            vec=rays,
            geomgroup=None,
            flg_static=True,
            bodyexclude=-1,
            geomid=self._hits,
            dist=self._distances,
            normal=self._normals.reshape(-1),
            nray=len(self._hits),
            cutoff=_FAR_M,
        )
        lamp = scene.towards_light / np.linalg.norm(scene.towards_light)
        shade = _AMBIENT + _DIFFUSE * np.maximum(self._normals @ lamp, 0)
        shade += _HEADLIGHT * np.abs(self._normals @ rotation[:, 2])
        shade[self._hits < 0] = 1.0
        # A ray that hits nothing has the id -1, which picks the palette's last row.
        palette = np.vstack([self._model.geom_rgba[:, :3], _BACKGROUND]) * (255 * scene.light)
        planes = np.minimum(palette.T.take(self._hits, axis=1) * shade, 255).astype(np.uint8)
        return np.stack(list(planes), axis=1).reshape(self._shape)
