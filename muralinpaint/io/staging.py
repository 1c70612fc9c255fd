"""Replaces several files atomically, with a rollback journal that survives a killed process.

Every temporary name is derived from the name of one primary file, so that the next writer finds
what a killed one left without listing the directory.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple


class _JournalEntry(NamedTuple):
    name: str
    """The destination, relative to the primary file's directory."""
    existed: bool
    new_version: list[int] | None
    """Of the staged file. None if the destination is to be deleted."""


def get_file_version(path: Path) -> list[int] | None:
    """Returns the size and modification time, which a rename keeps; None for a missing file."""
    if not os.path.lexists(path):
        return None
    status = path.lstat()
    return [status.st_size, status.st_mtime_ns]


def flush_file(path: Path) -> None:
    """Forces a closed file's contents to disk."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _try_hard_link(source: Path, link: Path) -> bool:
    """Returns False on a file system that has no hard links."""
    try:
        os.link(source, link, follow_symlinks=False)
    except OSError, NotImplementedError:
        return False
    return True


class StagingArea:
    """Temporary files beside `primary_path`, which `commit` renames to their destinations.

    Destinations are in or below the directory of `primary_path`. Methods raise `OSError`.
    """

    def __init__(self, primary_path: Path) -> None:
        self._directory = primary_path.parent
        self._prefix = f".partial-{sha256(os.fsencode(primary_path.name)).hexdigest()[:16]}"
        self._lock_path = self._directory / f"{self._prefix}.lock"
        self._journal_path = self._directory / f"{self._prefix}.journal"
        self.staged: dict[Path, Path] = {}
        """The temporary path for each destination."""
        self._deleted: list[Path] = []

    def _get_path(self, index: int, kind: str) -> Path:
        return self._directory / f"{self._prefix}-{index}.{kind}"

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Excludes other writers of the primary file, and rolls back whatever is uncommitted."""
        from filelock import FileLock

        self._directory.mkdir(parents=True, exist_ok=True)
        with FileLock(self._lock_path):
            try:
                self._clean_up()
                yield
            finally:
                # After an error here the journal stays, and the next writer tries again.
                with suppress(OSError):
                    self._clean_up()
                    self._lock_path.unlink()

    def recover(self) -> None:
        """Rolls back and removes what a killed writer left, or waits for a running one."""
        if os.path.lexists(self._lock_path) or os.path.lexists(self._journal_path):
            with self.lock():
                pass

    def stage(self, destination: Path) -> Path:
        """Returns the path of an empty temporary file, which will become `destination`."""
        if destination not in self.staged:
            self.staged[destination] = self._get_path(len(self.staged), "new")
            self.staged[destination].touch()
        return self.staged[destination]

    def delete(self, destination: Path) -> None:
        """Schedules the deletion of `destination`, which is not staged."""
        self._deleted.append(destination)

    def commit(self) -> None:
        """Applies every change, once the staged files are flushed.

        The rename of the first staged file is the commit point."""
        entries = [
            _JournalEntry(
                path.relative_to(self._directory).as_posix(),
                os.path.lexists(path),
                get_file_version(self.staged[path]) if path in self.staged else None,
            )
            for path in (*self.staged, *self._deleted)
        ]
        self._journal_path.write_text(json.dumps(entries))
        flush_file(self._journal_path)
        for index, entry in reversed(list(enumerate(entries))):
            destination, old_path = self._directory / entry.name, self._get_path(index, "old")
            destination.parent.mkdir(parents=True, exist_ok=True)
            # With a hard link, readers never find the destination missing.
            if entry.existed and not (entry.new_version and _try_hard_link(destination, old_path)):
                destination.replace(old_path)
            if entry.new_version:
                self._get_path(index, "new").replace(destination)

    def _read_journal(self) -> list[_JournalEntry]:
        """Returns no entries for a truncated journal: it is complete before the first rename."""
        try:
            entries = [_JournalEntry(*row) for row in json.loads(self._journal_path.read_bytes())]
        except FileNotFoundError, ValueError, TypeError:
            return []
        paths = [Path(entry.name) for entry in entries]
        return [] if any(path.anchor or ".." in path.parts for path in paths) else entries

    def _roll_back(self, entries: list[_JournalEntry]) -> None:
        for index, entry in enumerate(entries):
            destination, old_path = self._directory / entry.name, self._get_path(index, "old")
            version = get_file_version(destination)
            was_renamed = entry.new_version and not self._get_path(index, "new").exists()
            if version is None or (was_renamed and version == entry.new_version):
                if os.path.lexists(old_path):
                    old_path.replace(destination)
                elif not entry.existed:
                    destination.unlink(missing_ok=True)
            elif was_renamed and os.path.lexists(old_path):
                return  # It was edited after the kill. Later entries may be its backup.

    def _clean_up(self) -> None:
        entries = self._read_journal()
        if self._get_path(0, "new").exists():
            self._roll_back(entries)
        for index in range(len(entries)):
            self._get_path(index, "old").unlink(missing_ok=True)
        self._journal_path.unlink(missing_ok=True)
        # Staged files are numbered from 0, and are renamed and removed from the highest number.
        new_paths = takewhile(Path.exists, (self._get_path(index, "new") for index in count()))
        for path in reversed(list(new_paths)):
            path.unlink()
