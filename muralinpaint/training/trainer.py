"""A training run: the loop, with validation, checkpoints and calibration."""

import json
import sys
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import torch
from tqdm.auto import tqdm

from muralinpaint.errors import ConfigError
from muralinpaint.training.calibration import fit_calibration
from muralinpaint.training.checkpoint import CHECKPOINT_FILENAME, Checkpoint
from muralinpaint.training.data.crop_dataset import CropDataset, build_simulator_mixture
from muralinpaint.training.data.images import ImageSampler
from muralinpaint.training.data.preparation import prepare_dataset
from muralinpaint.training.initialization import InitialModel
from muralinpaint.training.loop import run_training_loop
from muralinpaint.training.progress import Budget, Progress
from muralinpaint.training.prompt_vocabulary import set_vocabulary
from muralinpaint.training.recipe import Recipe
from muralinpaint.training.run_directory import DATA_REPORT_FILENAME, make_run_transaction
from muralinpaint.training.run_logger import RunLogger, check_trackers
from muralinpaint.training.run_migration import add_missing_checksums
from muralinpaint.training.train_step import TrainStep, get_guide_probabilities
from muralinpaint.training.validation import Validator
from muralinpaint.zoo.cards import generate_card
from muralinpaint.zoo.manifest import (
    MANIFEST_FILENAME,
    WEIGHTS_FILENAME,
    format_manifest,
    read_manifest,
)
from muralinpaint.zoo.weights import load_weights, read_tensors, stage_model


class Trainer:
    """Trains a model, and stores a checkpoint and its best EMA weights in `output_directory`."""

    def __init__(
        self,
        initial: InitialModel,
        recipe: Recipe,
        image_directory: Path,
        output_directory: Path,
        show_progress: bool,
        device: str | torch.device | None = None,
    ) -> None:
        model, self.manifest = initial.model, initial.manifest
        self.recipe, self.output_directory = recipe, output_directory
        check_trackers(recipe.run.log_with)
        simulator = build_simulator_mixture(recipe.masks, image_directory)
        probabilities = get_guide_probabilities(model, recipe.data.guides)
        self.training_guides = [name for name, probability in probabilities.items() if probability]
        new_guides = [name for name in self.training_guides if name not in initial.trained_guides]
        self.guides = tuple(
            name for name in model.guides if name in (*initial.trained_guides, *new_guides)
        )
        self.train_step = TrainStep(model, recipe, device)
        ema_model = self.train_step.ema_model
        self.is_main_process = self.train_step.process.rank == 0
        self.show_progress = show_progress and self.is_main_process

        self.split = prepare_dataset(
            image_directory, recipe.data, recipe.validation.pictures, self.show_progress
        )
        has_captions = bool(self.split.report["caption"])
        if "prompt" in (self.training_guides if has_captions else new_guides):
            self.manifest = set_vocabulary(
                "free" if has_captions else "pigments", (model, ema_model), self.manifest
            )
        image_sampler = ImageSampler(self.split.train_images, recipe.data.weights)
        self.dataset = CropDataset(
            image_sampler, simulator, recipe.data, probabilities, recipe.run.seed
        )
        validation, is_pretrained = recipe.validation, bool(self.manifest.runs)
        if validation.guides is None:
            validation = replace(validation, guides=tuple(new_guides if is_pretrained else ()))
        # The initial weights ignore a new guide, so they cannot be this run's output.
        self.compares_to_initial = validation.beat_start and is_pretrained and not new_guides
        self.validator = Validator(
            ImageSampler(self.split.validation_images),
            simulator,
            self.training_guides,
            validation,
            self.train_step.runtime,
        )
        # A resumed run may change these keys.
        run = replace(recipe.run, images=None, minutes=None, log_with=(), workers=None)
        identity = {
            **asdict(replace(recipe, run=run)),
            "pictures": self.split.digest,
            **initial.digests,
        }
        self.checkpoint = Checkpoint(
            output_directory / CHECKPOINT_FILENAME,
            identity,
            model,
            ema_model,
            self.train_step.optimizers,
        )
        self.progress = self.checkpoint.restore() if self.checkpoint.path.exists() else Progress()
        self.train_step.process.wait_for_all()

    def _validate(self, logger: RunLogger) -> None:
        """Scores the EMA weights, and stores them as the model if they are the best so far."""
        progress, ema_model = self.progress, self.train_step.ema_model
        if progress.images and not progress.learned:
            raise ConfigError(
                f"The gradient was zero for all {progress.images} samples: "
                "no entry of the recipe's 'losses' applies to them."
            )
        scores, examples = self.validator(ema_model)
        entry = {"images": progress.images, "hours": progress.seconds / 3600, **scores}
        progress.history.append(entry)
        eligible = [each for each in progress.history if each["images"] or self.compares_to_initial]
        with make_run_transaction(self.output_directory).begin() as transaction:
            if eligible and max(eligible, key=lambda each: each["score"]) is entry:
                initial_psnr = progress.history[0]["hole_psnr"]
                baseline = {"start_psnr": initial_psnr} if self.manifest.runs else {}
                run = {**entry, **baseline, "guides": self.training_guides}
                manifest = replace(self.manifest, runs=(*self.manifest.runs, run))
                card = generate_card(manifest, self.guides)
                stage_model(transaction, manifest, ema_model, card, half=True)
            self.checkpoint.stage(transaction, progress)
            logger.stage_reports(transaction, progress, examples)
        logger.log("validation", entry)

    def _calibrate(self) -> None:
        """Fits the stored model's uncertainty, unless it has several steps: that is too slow."""
        model, manifest = self.train_step.ema_model, read_manifest(self.output_directory)
        if model.defaults.steps == 1 and manifest.calibration is None:
            load_weights(model, read_tensors(self.output_directory / WEIGHTS_FILENAME))
            calibration = fit_calibration(model, self.validator.batches, self.train_step.runtime)
            with make_run_transaction(self.output_directory).begin() as transaction:
                text = format_manifest(replace(manifest, calibration=calibration))
                transaction.write_text(self.output_directory / MANIFEST_FILENAME, text)

    def _print_message(self, message: str) -> None:
        if self.show_progress:
            tqdm.write(message, sys.stderr)

    def _start_run(self, logger: RunLogger) -> None:
        # The checkpoint comes first, so a directory with a model and no checkpoint is never a run.
        with make_run_transaction(self.output_directory).begin() as transaction:
            self.checkpoint.stage(transaction, self.progress)
            report = json.dumps(self.split.report, indent=1)
            transaction.write_text(self.output_directory / DATA_REPORT_FILENAME, report)
        if self.manifest.runs:
            self._validate(logger)

    def _on_step_end(self, logger: RunLogger) -> None:
        progress, batch_size = self.progress, self.train_step.global_batch_size
        if progress.losses and progress.losses[-1]["images"] == progress.images:
            logger.log("loss", progress.losses[-1])
        if progress.images % self.recipe.validation.every < batch_size:
            self._validate(logger)
        elif progress.images % self.recipe.run.checkpoint_every < batch_size:
            with make_run_transaction(self.output_directory).begin() as transaction:
                self.checkpoint.stage(transaction, progress)

    def fit(self) -> None:
        """Trains until the recipe's budget is used. Only the main process writes files."""
        progress, run = self.progress, self.recipe.run
        budget = Budget(run.images, run.minutes and 60 * run.minutes)
        run_loop = partial(
            run_training_loop,
            self.train_step,
            self.dataset,
            progress,
            budget,
            disable_progress_bar=not self.show_progress,
        )
        if not self.is_main_process:
            run_loop()
            self.train_step.process.wait_for_all()
            return
        self._print_message(str(self.split))
        with closing(RunLogger(self.output_directory, run.log_with)) as logger:
            if progress.images:
                is_finished = budget.get_fraction(progress) >= 1
                state = "has used its budget: raise that to continue" if is_finished else "resumes"
                self._print_message(f"The run in {self.output_directory} {state}.")
                add_missing_checksums(self.checkpoint, progress, self.manifest)
            else:
                self._start_run(logger)
            run_loop(callback_on_step_end=partial(self._on_step_end, logger))
            if all(entry["images"] != progress.images for entry in progress.history):
                self._validate(logger)
        self._calibrate()
        scores = [entry["score"] for entry in progress.history]
        if self.compares_to_initial and scores[0] == max(scores):
            self._print_message("No validation beat the initial weights, so the output has those.")
        self.train_step.process.wait_for_all()
