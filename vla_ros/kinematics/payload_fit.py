"""Fits a tool's mass, its centre and the sensor's bias to the readings of a free tool.

Those are linear in the readings. How the sensor is turned and where gravity points are not, and
are only fitted where the URDF's answer does not explain the readings.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from vla_ros.arrays import Array
from vla_ros.config.streams import Payload
from vla_ros.errors import RecordingError
from vla_ros.kinematics.joint_motion import JointMotion
from vla_ros.kinematics.payload import GRAVITY_M_S2, LinkMotion, SensorFrames
from vla_ros.kinematics.pinocchio_import import pinocchio
from vla_ros.schema import explaining

# The standard deviations of gravity's direction, as the tool sees it, along its three main axes.
# The first gives the mass, the second the centre, and the third the sensor's axes and sign.
_LEAST_SPREADS = (0.1, 0.03, 0.015)
# In m/s²: the least standard deviation of the acceleration from which a mass can be told.
_LEAST_ACCELERATION = 0.25
# A freer model is chosen if it leaves less than this share of a plainer one's residual...
_BETTER_SHARE = 0.7
# ...and explains this much more, in N.
_BETTER_N = 0.05
# A sample whose residual is over so many medians, and over so many N, is a contact.
_CONTACT_MEDIANS, _CONTACT_N = 4.0, 1.0
# A fit that leaves more than this share of the force's variation, and over _POOR_N, is none.
_POOR_SHARE, _POOR_N = 0.3, 2.0
# A lighter weight than this, in kg, is what a driver's own compensation leaves.
_NEGLIGIBLE_KG = 0.03
# In m: a torque counts as much as the force that would cause it on this lever.
_LEVER_M = 0.1
# About so many samples are enough to find the sensor's rotation and gravity's direction.
_REFINING_SAMPLES = 300
_ROW_WEIGHTS = np.repeat([1.0, 1 / _LEVER_M], 3)
_MORE_POSES = (
    "Record it again, and tilt the tool by 60° or more to either side, about two different axes"
)


@dataclass(frozen=True)
class PayloadFit:
    """What the readings say.

    Attributes:
        payload: For the config.
        bias: What the sensor would read with no tool, (6,).
        residual_n: The RMS of the force that the fit leaves unexplained, contacts apart.
        residual_nm: Likewise, of the torque.
        contact_share: Of the samples, those that were left out as contacts.
    """

    payload: Payload
    bias: Array
    residual_n: float
    residual_nm: float
    contact_share: float


@dataclass(frozen=True, eq=False)
class _Model:
    """One guess at the wrench's axes, with the samples that it is fitted to.

    Attributes:
        frame: The link that the wrench is given in.
        motion: Of the link that carries the sensor.
        to_fixed: From the base's axes to the frame's, if the frame does not move.
        turn: The sensor's rotation against its link.
    """

    frame: str
    motion: LinkMotion
    wrenches: Array
    to_fixed: Array | None
    turn: Array
    down: Array

    def only(self, chosen: NDArray[np.bool_] | slice) -> "_Model":
        motion = LinkMotion(self.motion.rotation[chosen], self.motion.rates[chosen])
        return replace(self, motion=motion, wrenches=self.wrenches[chosen])

    def spreads(self) -> Array:
        directions = self.down @ self.motion.rotation
        variances = np.linalg.eigvalsh(np.cov(directions.T, bias=True))
        return np.asarray(np.sqrt(variances[::-1].clip(0)))

    def matrix(self) -> Array:
        """Return (samples, 6, unknowns): m, h and the bias come first."""
        motion = self.motion.turned(self.turn)
        bias = np.broadcast_to(np.eye(6), (len(self.wrenches), 6, 6))
        matrix = np.concatenate([motion.wrench_per_mass(self.down), bias], axis=2)
        if self.to_fixed is None:
            # The inertia gets unknowns of its own, so that the mass is decided by the weight
            # alone: a driver may filter the one, or take off only the other.
            return np.concatenate([matrix, motion.wrench_per_mass(np.zeros(3))], axis=2)
        rotations = (self.to_fixed @ motion.rotation)[:, None]
        matrix = (rotations @ matrix.reshape(-1, 2, 3, 10)).reshape(-1, 6, 10)
        # In fixed axes the weight is constant too. Only acceleration tells it from such a bias.
        if np.linalg.norm(motion.rates[:, 0], axis=1).std() < _LEAST_ACCELERATION:
            bias = np.delete(bias, np.abs(self.to_fixed @ self.down).argmax(), axis=2)
        return np.concatenate([matrix, bias], axis=2)

    def solve(self) -> tuple[Array, Array]:
        """Return the unknowns, and the residuals, (samples, 6)."""
        matrix = self.matrix()
        rows = (matrix * _ROW_WEIGHTS[:, None]).reshape(-1, matrix.shape[2])
        unknowns = np.linalg.lstsq(rows, (self.wrenches * _ROW_WEIGHTS).ravel(), rcond=None)[0]
        return unknowns, self.wrenches - matrix @ unknowns

    def residual_n(self) -> float:
        """The median, which contacts do not decide."""
        return float(np.median(np.linalg.norm(self.solve()[1][:, :3], axis=1)))


def fit_payload(
    frames: SensorFrames,
    joints: Sequence[JointMotion],
    wrenches: Array,
    frame_id: str,
    acts_on_robot: bool,
) -> PayloadFit:
    """Fit the tool to samples of free motion. A few that show a contact are left out.

    Args:
        frames: The arm's.
        joints: How the arm moved at each sample.
        wrenches: (samples, 6), in the driver's sign.
        frame_id: The wrench's. It need not be a link of the URDF, nor true.
        acts_on_robot: The sign that the config gives the driver.

    Raises:
        RecordingError: The poses are too alike, or no rigid tool explains the readings.
    """
    link = frame_id if frames.is_carried(frame_id) else frames.flange
    motions = [frames.motion(link, each) for each in joints]
    motion = LinkMotion(
        np.array([each.rotation for each in motions]), np.array([each.rates for each in motions])
    )
    model = _Model(link, motion, wrenches, None, np.eye(3), frames.down)
    if frames.is_fixed(frame_id):
        model = _in_fixed_axes(model, frames, frame_id)
    _require_spread(model, 2)
    guesses = [model]
    if not (frames.is_carried(frame_id) or frames.is_fixed(frame_id)):
        guesses.append(_in_fixed_axes(model, frames, frames.base))
    count, best = len(model.wrenches), _plainest(guesses)
    free = _free_samples(best)
    if not free.all():
        best = _plainest([guess.only(free) for guess in guesses])
    for _ in range(3):
        best = best.only(_free_samples(best))
    _require_spread(best, 2 if np.array_equal(best.turn, np.eye(3)) else 3)
    return _result(best, frames, acts_on_robot, 1 - len(best.wrenches) / count)


def _in_fixed_axes(model: _Model, frames: SensorFrames, frame: str) -> _Model:
    return replace(model, frame=frame, to_fixed=frames.placement(frames.base, frame)[:3, :3])


def _plainest(guesses: list[_Model]) -> _Model:
    """Return the first model that no freer one clearly betters."""
    best, first = guesses[0], guesses[0]
    freer = [*guesses[1:], _refined(first, turn=False, down=True)]
    if first.to_fixed is None:
        turned = replace(first, turn=_likeliest_turn(first))
        freer += [_refined(turned, turn=True, down=False), _refined(turned, turn=True, down=True)]
    for model in freer:
        before, after = best.residual_n(), model.residual_n()
        if after < _BETTER_SHARE * before and after < before - _BETTER_N:
            best = model
    return best


def _likeliest_turn(model: _Model) -> Array:
    """Return the rotation that best lays the forces, or their opposites, on the gravity felt."""
    felt, forces = model.motion.wrench_per_mass(model.down)[:, :3, 0], model.wrenches[:, :3]
    left, _, right = np.linalg.svd((felt - felt.mean(axis=0)).T @ (forces - forces.mean(axis=0)))
    return np.asarray(left @ right * np.linalg.det(left @ right))


def _refined(model: _Model, turn: bool, down: bool) -> _Model:
    """Return the model with the sensor's rotation, gravity's direction or both fitted too."""
    across = np.linalg.svd(model.down[None])[2][1:]
    few = model.only(slice(None, None, 1 + len(model.wrenches) // _REFINING_SAMPLES))

    def moved(start: _Model, angles: Array) -> _Model:
        if turn:
            start = replace(start, turn=model.turn @ Rotation.from_rotvec(angles[:3]).as_matrix())
        if down:
            start = replace(
                start, down=Rotation.from_rotvec(angles[-2:] @ across).apply(model.down)
            )
        return start

    def misses(angles: Array) -> Array:
        return np.asarray(moved(few, angles).solve()[1] * _ROW_WEIGHTS).ravel()

    start = np.zeros(3 * turn + 2 * down)
    return moved(model, least_squares(misses, start, loss="soft_l1", max_nfev=25, ftol=1e-4).x)


def _free_samples(model: _Model) -> NDArray[np.bool_]:
    misses = np.linalg.norm(model.solve()[1][:, :3], axis=1)
    return np.asarray(misses <= max(_CONTACT_MEDIANS * np.median(misses), _CONTACT_N))


def _is_spread(model: _Model, axes: int) -> bool:
    return len(model.wrenches) > 3 and bool((model.spreads() >= _LEAST_SPREADS)[:axes].all())


def _require_spread(model: _Model, axes: int) -> None:
    if not _is_spread(model, 1):
        what = "the tool's weight from the sensor's bias: the tool hardly tilts"
    elif not _is_spread(model, 2):
        what = "where the tool's centre is: the tool tilts little, and only one way"
    elif not _is_spread(model, axes):
        what = "how the sensor is turned: the tool tilts about one axis only"
    else:
        return
    raise RecordingError(f"The poses are too alike to tell {what}. {_MORE_POSES}.")


def _result(
    model: _Model, frames: SensorFrames, acts_on_robot: bool, contact_share: float
) -> PayloadFit:
    unknowns, residuals = model.solve()
    force_n, torque_nm = np.sqrt((residuals**2).reshape(-1, 2, 3).sum(axis=2).mean(axis=0))
    mass_kg, bias = unknowns[0], unknowns[4:10]
    variation_n = abs(mass_kg) * GRAVITY_M_S2 * np.linalg.norm(model.spreads())
    if force_n > max(_POOR_SHARE * variation_n, _POOR_N):
        raise RecordingError(
            f"No rigid tool explains the readings: the best fit leaves {force_n:.1f} N. See that "
            "nothing touches the tool or pulls on its cable, that nobody guides the arm by the "
            "tool, and that the sensor is not zeroed during the recording."
        )
    keys: dict[str, object] = {"mass_kg": 0.0}
    if abs(mass_kg) >= _NEGLIGIBLE_KG:
        keys = {
            "mass_kg": round(abs(float(mass_kg)), 3),
            "center_m": _rounded(unknowns[1:4] / mass_kg),
            "frame": model.frame,
        }
        if (mass_kg > 0) != acts_on_robot:
            keys["reversed"] = True
        if not np.array_equal(model.turn, np.eye(3)):
            keys["rpy"] = _rounded(pinocchio.rpy.matrixToRpy(model.turn))
        if not np.array_equal(model.down, frames.down):
            keys["down"] = _rounded(model.down)
    if model.to_fixed is not None and np.linalg.norm(bias[:3]) > _NEGLIGIBLE_KG * GRAVITY_M_S2:
        keys |= {"frame": model.frame, "turning_bias": _rounded(bias)}
    with explaining("The fit is not that of a tool", RecordingError):
        payload = Payload.model_validate(keys)
    return PayloadFit(payload, bias, float(force_n), float(torque_nm), contact_share)


def _rounded(values: Array) -> tuple[float, ...]:
    return tuple((np.round(values, 4) + 0.0).tolist())  # adding 0 turns -0.0 into 0.0
