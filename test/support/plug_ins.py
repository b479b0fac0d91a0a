"""Offers a back end by entry point, as pip would."""


def offer(folder, name, target, group="vla_ros.policies"):
    """`folder` must be on the path. `target` is module:attribute."""
    (info := folder / f"{name}-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[{group}]\n{name} = {target}\n")
