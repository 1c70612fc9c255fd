"""The training loop, which `train` and `adapt` share."""

import time
from collections import defaultdict
from collections.abc import Callable
from statistics import fmean

import torch
from tqdm.auto import tqdm

from muralinpaint.training.data.crop_dataset import CropDataset
from muralinpaint.training.progress import Budget, Progress
from muralinpaint.training.train_step import TrainStep

_LOSS_CURVE_POINTS = 200
_BAR_FORMAT = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"


def run_training_loop(
    train_step: TrainStep,
    dataset: CropDataset,
    progress: Progress,
    budget: Budget,
    disable_progress_bar: bool | None,
    callback_on_step_end: Callable[[], None] | None = None,
) -> None:
    """Runs optimization steps until `budget` is used.

    Args:
        train_step: Holds the model and the optimizers.
        dataset: The source of batches.
        progress: Where to resume. It is updated in place after each step.
        budget: It also determines the learning rate's decay.
        disable_progress_bar: tqdm's `disable`.
        callback_on_step_end: Called after `progress` is updated. Its time is not counted.

    Raises:
        ModelError: The gradient is not finite.
    """
    fraction = budget.get_fraction(progress)
    batches = train_step.iter_batches(dataset, progress.images)
    recent_losses: dict[str, list[float]] = defaultdict(list)
    with tqdm(
        total=1, initial=min(1, fraction), bar_format=_BAR_FORMAT, disable=disable_progress_bar
    ) as bar:
        while fraction < 1:
            start_time = time.monotonic()
            losses, grad_norm = train_step.step(next(batches), progress.images, fraction)
            progress.learned |= grad_norm > 0
            progress.images += train_step.global_batch_size
            # All processes use the mean time, so that they agree on the learning rate and the end.
            duration = torch.tensor(time.monotonic() - start_time, device=train_step.runtime.device)
            progress.seconds += train_step.process.compute_mean(duration).item()
            previous_fraction, fraction = fraction, budget.get_fraction(progress)
            for name, value in losses.items():
                recent_losses[name].append(value)
            if int(_LOSS_CURVE_POINTS * fraction) > int(_LOSS_CURVE_POINTS * previous_fraction):
                means = {name: fmean(recent_losses.pop(name)) for name in losses}
                progress.losses.append({"images": progress.images, **means})
            if callback_on_step_end:
                callback_on_step_end()
            scores = {"hole_psnr": progress.history[-1]["hole_psnr"]} if progress.history else {}
            latest = progress.losses[-1] if progress.losses else {}
            bar.set_postfix({**latest, "images": str(progress.images), **scores}, refresh=False)
            bar.update(min(1, fraction) - bar.n)
