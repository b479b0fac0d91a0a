"""One joint goes by different names in a driver and in a dataset."""


def plain(name: str) -> str:
    """LeRobot writes shoulder_pan.pos, and once wrote main_shoulder_pan, for shoulder_pan_joint."""
    name = name.lower().replace("/", "_")
    return name.removeprefix("main_").removesuffix(".pos").removesuffix("_joint")
