"""Shows a run's figures: on its progress bar, and as curves for TensorBoard."""

from collections.abc import Mapping
from pathlib import Path

from rich.progress import Progress
from tensorboardX import SummaryWriter


class TrainingLog:
    """Reports training's progress on the terminal and to TensorBoard.

    Args:
        folder: Where TensorBoard's files go. None in every process but the first.
        start: The steps that were done before this run resumed, or 0.
        steps: The steps of the whole run.
        progress: The progress bars. If they are disabled, nothing is printed.
    """

    def __init__(self, folder: Path | None, start: int, steps: int, progress: Progress) -> None:
        self._progress, self._steps = progress, steps
        self._bar = progress.add_task("Training", total=steps, completed=start)
        self._writer = None
        if folder is not None:
            # TensorBoard drops the points that a killed run logged after its last save.
            self._writer = SummaryWriter(
                str(folder), purge_step=start + 1, flush_secs=1, filename_suffix=f".{start:09}"
            )
        if start:
            self._print(f"Resuming after step {start} of {steps}.")

    def advance(self) -> None:
        self._progress.advance(self._bar)

    def add(self, step: int, figures: Mapping[str, float | None]) -> None:
        known = {name: value for name, value in figures.items() if value is not None}
        if self._writer is not None:
            for name, value in known.items():
                self._writer.add_scalar(name, value, step)
        self._progress.update(self._bar, description=f"Training, loss {known['loss']:.3f}")
        shown = ", ".join(f"{name} {value:.4g}" for name, value in known.items())
        if "validation_loss" in known or not self._progress.console.is_terminal:
            self._print(f"Step {step} of {self._steps}: {shown}")

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _print(self, text: str) -> None:
        if not self._progress.disable:
            self._progress.console.out(text, highlight=False)
