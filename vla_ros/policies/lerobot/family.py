"""What a policy's code does with its inputs, which its config does not say."""

from dataclasses import dataclass

from vla_ros.policies.lerobot.documents import PolicyConfig


@dataclass(frozen=True)
class Family:
    """The habits of one type of policy.

    Attributes:
        history: It takes `n_obs_steps` observations at once.
        environment: It reads `observation.environment_state`.
        pretrained: It pads images and vectors itself and carries on without a camera. Its
            `input_features` are often those of the base model, and not of the dataset.
        known: These are facts. If not, they are guesses from the config, and `probe.py` measures
            the loaded policy.
    """

    history: bool = False
    environment: bool = False
    pretrained: bool = False
    known: bool = True


# The common ones, whose faults can thus be named before seconds are spent on loading them.
_KNOWN = {
    "act": Family(environment=True),
    "diffusion": Family(history=True, environment=True),
    "smolvla": Family(pretrained=True),
    "pi0": Family(pretrained=True),
    "pi05": Family(pretrained=True),
}


def family_of(config: PolicyConfig) -> Family:
    fine_tuned = config.max_state_dim is not None and bool(config.pretrained_path)
    guess = Family(history=True, environment=True, pretrained=fine_tuned, known=False)
    return _KNOWN.get(config.type, guess)
