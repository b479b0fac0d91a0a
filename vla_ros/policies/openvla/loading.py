"""The `openvla` and `openvla-oft` back ends. A checkpoint's config cannot tell them apart."""

from functools import partial

from vla_ros.contract import CONTRACT_FILE
from vla_ros.policies.checkpoints import find_checkpoint
from vla_ros.policies.device import choose_device
from vla_ros.policies.loading import Options
from vla_ros.policies.openvla.files import CheckpointFiles
from vla_ros.policies.openvla.policy import OpenVlaPolicy
from vla_ros.policies.openvla.settings import OpenVlaOptions, Settings
from vla_ros.policies.presets import find_preset


def _load(
    parallel: bool, checkpoint: str, *, device: str, preset: str, options: Options
) -> OpenVlaPolicy:
    # Whatever can be wrong without the files is checked before they are downloaded.
    parsed, chosen = OpenVlaOptions.parse(options), choose_device(device)
    named = find_preset(preset) if preset else None
    files = CheckpointFiles(find_checkpoint(checkpoint))
    own = None
    if named is None and (files.folder / CONTRACT_FILE).is_file():
        named = find_preset(str(files.folder / CONTRACT_FILE))
        own = named.contract
    return OpenVlaPolicy(files, Settings(parsed, named, parallel, own, files.fine_tuned), chosen)


load_autoregressive = partial(_load, False)
load_parallel = partial(_load, True)
