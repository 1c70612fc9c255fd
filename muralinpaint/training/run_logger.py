"""A run's reports: loss curves, sample grids and trackers' logs."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from muralinpaint.errors import ConfigError, make_unknown_name_error
from muralinpaint.evaluation.example_grid import render_example_grid
from muralinpaint.evaluation.plots import plot_history
from muralinpaint.io.transaction import OutputTransaction
from muralinpaint.training.progress import Progress
from muralinpaint.training.run_directory import CURVES_FILENAME, HISTORY_FILENAME


def check_trackers(names: Sequence[str]) -> None:
    """Raises `ConfigError` for a tracker that is unknown or not installed."""
    for name in names:
        from accelerate import tracking  # it is slow to import

        if name not in tracking.LOGGER_TYPE_TO_CLASS:
            raise make_unknown_name_error("tracker", name, tracking.LOGGER_TYPE_TO_CLASS)
        if name not in map(str, tracking.get_available_trackers()):
            raise ConfigError(f"The tracker {name!r} is not installed.")


class RunLogger:
    """Logs to `trackers`, and stages a run's reports. Only the main process uses it."""

    def __init__(self, output_directory: Path, trackers: Sequence[str]) -> None:
        self.output_directory, self.trackers = output_directory, list[Any]()
        for name in trackers:
            from accelerate import tracking

            tracker_class = tracking.LOGGER_TYPE_TO_CLASS[name]
            directory = [str(output_directory / "logs")] * tracker_class.requires_logging_directory
            self.trackers.append(tracker_class("muralinpaint", *directory))
            self.trackers[-1].start()

    def log(self, section: str, entry: Mapping[str, float]) -> None:
        """Logs `entry` to the trackers, with its "images" as the step."""
        values = {f"{section}/{name}": value for name, value in entry.items() if name != "images"}
        for tracker in self.trackers:
            tracker.log(values, step=int(entry["images"]))

    def stage_reports(
        self,
        transaction: OutputTransaction,
        progress: Progress,
        examples: Sequence[Mapping[str, np.ndarray]],
    ) -> None:
        """Stages the history, the curves and a grid of the last validation's `examples`."""
        history = {"validation": progress.history, "losses": progress.losses}
        transaction.write_text(
            self.output_directory / HISTORY_FILENAME, json.dumps(history, indent=1)
        )
        grid_path = self.output_directory / "samples" / f"{progress.images:09}.png"
        transaction.stage(grid_path).write_bytes(render_example_grid(examples))
        if progress.losses:
            curves = plot_history(progress.losses, progress.history)
            transaction.stage(self.output_directory / CURVES_FILENAME).write_bytes(curves)

    def close(self) -> None:
        """Flushes the trackers."""
        for tracker in self.trackers:
            tracker.finish()
