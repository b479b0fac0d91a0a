"""The `openvla` and `openvla-oft` back ends. A checkpoint's config cannot tell them apart."""

from functools import partial

from vla_ros.contract import CONTRACT_FILE
from vla_ros.errors import ConfigError
from vla_ros.policies.checkpoints import FINE_TUNE_FILE
from vla_ros.policies.device import choose_device
from vla_ros.policies.loading import Options
from vla_ros.policies.openvla import gpu
from vla_ros.policies.openvla.files import CheckpointFiles, find_folder
from vla_ros.policies.openvla.finetuned.folder import FineTunedFiles
from vla_ros.policies.openvla.finetuned.policy import FineTunedPolicy
from vla_ros.policies.openvla.policy import OpenVlaPolicy
from vla_ros.policies.openvla.runner import OpenVlaRunner
from vla_ros.policies.openvla.settings import OpenVlaOptions, Settings
from vla_ros.policies.presets import find_preset


def _load(
    parallel: bool, checkpoint: str, *, device: str, preset: str, options: Options
) -> OpenVlaRunner:
    # Whatever can be wrong without the files is checked before they are downloaded.
    parsed, chosen = OpenVlaOptions.parse(options), choose_device(device)
    gpu.check_dtype(parsed.storage(chosen))
    named = find_preset(preset) if preset else None
    folder = find_folder(checkpoint)
    if (folder / FINE_TUNE_FILE).is_file():
        if not parallel:
            raise ConfigError(f"{folder} is from `vla-ros train`; use the policy openvla-oft.")
        if preset:
            raise ConfigError(f"{folder} has its own contract; give no preset.")
        return FineTunedPolicy(FineTunedFiles(folder, parsed.base), parsed, chosen)
    files, own = CheckpointFiles(folder, parsed.base), None
    if named is None and (folder / CONTRACT_FILE).is_file():
        named = find_preset(str(folder / CONTRACT_FILE))
        own = named.contract
    return OpenVlaPolicy(files, Settings(parsed, named, parallel, own, files.fine_tuned), chosen)


load_autoregressive = partial(_load, False)
load_parallel = partial(_load, True)
