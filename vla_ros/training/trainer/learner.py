"""One optimiser step after another, and the state that a resumed run needs."""

from collections import defaultdict, deque
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.optim.lr_scheduler import OneCycleLR

from vla_ros.errors import CheckpointError
from vla_ros.training.trainer.batches import TrainingBatch
from vla_ros.training.trainer.trainee import Trainee

# One batch's loss is noisy, so the reported loss is the mean over this many steps.
_RECENT_STEPS = 100


class Learner:
    """Behaviour cloning with AdamW, over one cycle of the learning rate, up to `peak_rate`."""

    def __init__(self, trainee: Trainee, steps: int, peak_rate: float) -> None:
        self._trainee, self._steps, self._peak_rate = trainee, steps, peak_rate
        self.network = trainee.network
        self._optimiser = torch.optim.AdamW(
            self.network.parameters(), peak_rate, weight_decay=trainee.weight_decay, fused=True
        )
        self._schedule = self._schedule_after(0)
        self._recent_losses: deque[Tensor] = deque(maxlen=_RECENT_STEPS)

    def _schedule_after(self, step: int) -> OneCycleLR:
        return OneCycleLR(self._optimiser, self._peak_rate, self._steps + 1, last_epoch=step - 1)

    def learn(self, example: TrainingBatch) -> None:
        """Take one optimiser step on a batch that is already on the device."""
        self._optimiser.zero_grad()
        loss = self._trainee.backward(example)
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        self._optimiser.step()
        self._schedule.step()
        self._recent_losses.append(loss)

    @property
    def loss(self) -> float:
        """The mean over the last 100 steps."""
        return float(torch.stack(list(self._recent_losses)).mean())

    @property
    def learning_rate(self) -> float:
        return float(self._schedule.get_last_lr()[0])

    def state(self) -> dict[str, Tensor]:
        """Return what `restore` needs: the weights, the optimiser's moments and recent losses."""
        tensors = {f"network/{name}": value for name, value in self.network.state_dict().items()}
        for name, parameter in self.network.named_parameters():
            for key, value in self._optimiser.state[parameter].items():
                tensors[f"optimiser/{name}/{key}"] = value
        return tensors | {"recent_losses": torch.stack(list(self._recent_losses))}

    def restore(self, tensors: Mapping[str, Tensor], step: int) -> None:
        """Go on from the `state` after `step` steps."""
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for path, tensor in tensors.items():
            group, _, name = path.rpartition("/")
            groups[group][name] = tensor
        names = [name for name, _ in self.network.named_parameters()]
        moments = {index: groups[f"optimiser/{name}"] for index, name in enumerate(names)}
        try:
            self.network.load_state_dict(groups["network"])
            self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})
            self._recent_losses.extend(
                tensors["recent_losses"].to(self._trainee.action_scale.device)
            )
        except (KeyError, RuntimeError) as error:
            raise CheckpointError(
                f"The unfinished run does not fit this network ({error}). "
                "Give a new folder as --out."
            ) from error
        self._schedule = self._schedule_after(step)
