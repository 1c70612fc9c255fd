"""The outcome of each image of a directory run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Outcome:
    """The outcome of one image. `name` is its path relative to the image directory."""

    name: str
    status: Literal["restored", "skipped", "failed"]
    output: Path | None = None
    message: str = ""
    """The error, or a notice such as the name of a backup."""


@dataclass(frozen=True)
class FolderReport:
    """Every image's outcome, ordered by name."""

    outcomes: list[Outcome]
    """Each has its `name`, `status`, `output` and `message`."""
    ignored: dict[Path, str] = field(default_factory=dict)
    """The files of the input directories that were not used, each with the reason."""

    def _filter_by_status(self, status: str) -> list[Outcome]:
        return [each for each in self.outcomes if each.status == status]

    @property
    def restored(self) -> list[Outcome]:
        """The outcomes whose output this run wrote."""
        return self._filter_by_status("restored")

    @property
    def skipped(self) -> list[Outcome]:
        """The outcomes whose output was already up to date."""
        return self._filter_by_status("skipped")

    @property
    def failed(self) -> list[Outcome]:
        """The outcomes that have no up-to-date output."""
        return self._filter_by_status("failed")

    def __str__(self) -> str:
        summary = (
            f"{len(self.restored)} restored, {len(self.skipped)} already done, "
            f"{len(self.failed)} failed."
        )
        lines = [f"Ignored {path}: {reason}." for path, reason in self.ignored.items()]
        return "\n".join([summary, *lines])
