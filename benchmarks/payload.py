"""The force stop with a heavy tool: MuJoCo's UR5e, the real Supervisor, and a limit of 40 N.

For each sensor and mass, `vla-ros payload` fits a bag, and its lines go into the config. The arm is
tared pointing down, and thrown about at its limits. Then it is tilted, and a contact grows until it
stops: along the weight's change, against it, or any way. Exits with 1 if a fitted mass is over 3%
off, a stop is outside 36 to 44 N, or free motion stops the arm. Where the weight is unknown or left
to a driver, only a stop above 44 N counts. The last column, for information, is one contact that
grows from the start of the fast motion.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from typer.testing import CliRunner

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))

from vla_ros.cli import app

from support.weighed_arm import DOWN, Tool, WeighedArm, config_file, record

SENSORS = {
    "in tool0": Tool(),
    "turned, frame not in the URDF": Tool(frame_id="ft_sensor", rpy=(0.5, -1.0, 2.0)),
    "turned, opposite sign": Tool(rpy=(0.0, 0.0, 0.8), sign=-1),
    "in the base's frame": Tool(frame_id="base_link"),
    "base tilted by 40°": Tool(base_rpy=(0.5, 0.5, 0.0)),
    "driver compensates": Tool(compensated=True),
}
# Without fitted lines: the tool, the share of its mass that the URDF has, and whether that is all.
UNFITTED = {
    "URDF's inertias": (Tool(), 1.0, True),
    "URDF's inertias, driver compensates": (Tool(compensated=True), 1.0, False),
    "URDF's inertias, a UR's frame": (
        Tool(frame_id="tool0_controller", compensated=True),
        1.0,
        False,
    ),
    "URDF has a third of the mass": (Tool(), 1 / 3, False),
    "no inertias": (Tool(), 0.0, False),
    "no URDF": (Tool(), None, False),
}
THROW = np.array([1.0, 0.7, 0.7, 1.0, 1.0, 1.0])


def fitted(folder, tool):
    bag = record(folder / "bag", tool)
    arguments = ["payload", str(bag), "--config", str(config_file(folder)), "--json"]
    return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)


def stops(tool, config, trials, random, throw):
    """Return the contact at each stop, and how many free motions were stopped."""
    forces_n, false_stops = [], 0
    for trial in range(trials):
        arm = WeighedArm(tool, config)
        for sign in (1, -1, 1, -1) if throw and trial == 0 else ():
            arm.go(DOWN + sign * THROW, speed=3.0, seconds=0.5)
        arm.go(DOWN + np.r_[0, 0, 0, random.uniform(-np.pi, np.pi, 3)])
        if not arm.supervisor.active:
            assert "is over force." in arm.state, arm.state
            false_stops += 1
            continue
        ways = (-arm.weight_change(), arm.weight_change(), random.normal(size=3))
        forces_n.append(arm.press(ways[trial % 3]))
    return forces_n, false_stops


def stop_in_fast_motion(tool, config, random):
    """Return the contact at the stop, when it grows while the arm is thrown about."""
    arm, direction = WeighedArm(tool, config), random.normal(size=3)
    arm.physics.contact_n_s = 100 * direction / np.linalg.norm(direction)
    for sign in (1, -1, 1):
        arm.go(DOWN + sign * THROW, speed=3.0, seconds=random.uniform(0.1, 0.5))
    arm.go(DOWN - THROW, speed=3.0, seconds=1.0)
    return arm.stopped_at_n


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--masses", type=float, nargs="+", default=[0.5, 1.5, 3.0])
    parser.add_argument("--trials", type=int, default=4, help="tilts for each sensor and mass")
    parser.add_argument("--only", default="", help="the cases whose names have this text")
    arguments, random, missed = parser.parse_args(), np.random.default_rng(0), False
    print(f"{'':<38}{'kg':>5}{'fitted':>8}{'stops at, N':>14}{'free stops':>12}  in fast motion")
    for name in (name for name in (*SENSORS, *UNFITTED) if arguments.only in name):
        for mass_kg in arguments.masses:
            tool, share, known = UNFITTED.get(name) or (SENSORS[name], 0.0, True)
            tool, fit = replace(tool, mass_kg=mass_kg), {}
            with tempfile.TemporaryDirectory() as scratch:
                if name in SENSORS:
                    fit = fitted(Path(scratch), tool)
                    felt_kg = 0.0 if tool.compensated else mass_kg
                    missed |= abs(fit["mass_kg"] - felt_kg) > 0.03 * mass_kg
                urdf_kg, with_urdf = (share or 0) * mass_kg, share is not None
                config = config_file(Path(scratch), fit.get("payload"), urdf_kg, with_urdf)
                forces_n, false_stops = stops(tool, config, arguments.trials, random, known)
                fast = f"{stop_in_fast_motion(tool, config, random):.1f}" if known else ""
            missed |= max(forces_n, default=0) > 44
            missed |= known and (false_stops > 0 or min(forces_n) < 36)
            span = f"{min(forces_n):.1f} to {max(forces_n):.1f}" if forces_n else ""
            row = f"{mass_kg:>5}{fit.get('mass_kg', ''):>8}{span:>14}"
            print(f"{name:<38}{row}{false_stops:>7} of {arguments.trials}{fast:>16}", flush=True)
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
