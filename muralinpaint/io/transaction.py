"""Writes a group of output files atomically, without destroying a user's file.

Every file that the library writes goes through `OutputTransaction`. It stores the SHA-256 of each
file, and decides what to do with an existing destination:

| existing file                                         | action                              |
|-------------------------------------------------------|-------------------------------------|
| read-only, or not a regular file                      | `OutputError`                       |
| has its stored checksum                               | replaced                            |
| equals the new contents, or is a truncated copy       | replaced                            |
| any other, in a group that was written here before    | copied to NAME.kept-DIGEST, warning |
| any other                                             | `OutputError`                       |
"""

import hashlib
import json
import os
import shutil
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Self

from muralinpaint.errors import MuralError, OutputError, summarize_error
from muralinpaint.io.staging import StagingArea, flush_file, get_file_version

_CHUNK_BYTES = 2**20


def compute_checksum(path: Path) -> str:
    """Returns the SHA-256 of a file's bytes, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_read_only(path: Path) -> bool:
    """Returns whether an existing file is write-protected. A rename would ignore that."""
    # The mode is tested too, because `os.access` is always true for the superuser.
    return not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK))


def _is_prefix(path: Path, longer_path: Path) -> bool:
    with path.open("rb") as file, longer_path.open("rb") as longer_file:
        while chunk := file.read(_CHUNK_BYTES):
            if chunk != longer_file.read(len(chunk)):
                return False
    return True


def _make_overwrite_error(path: Path, reason: str) -> OutputError:
    return OutputError(f"Cannot write {path}: {reason}. Move it, or choose another output path.")


class OutputTransaction:
    """A group of files that `begin` replaces together, or not at all.

    Args:
        primary_path: The file that names the group. The others are in or below its directory.
        backup_unknown: Whether a file with no stored checksum is backed up, where otherwise it
            is an error. It is for output that is known by other evidence, such as 0.1.0's.
        backup_read_only: Whether a read-only file is backed up, where otherwise it is an error.
        warn: Whether each of `backup_messages` is also issued as a `UserWarning`.
    """

    def __init__(
        self,
        primary_path: Path,
        *,
        backup_unknown: bool = False,
        backup_read_only: bool = False,
        warn: bool = True,
    ) -> None:
        self.primary_path = primary_path
        self.backup_messages: list[str] = []
        """One sentence for each file that was backed up."""
        self._backup_unknown, self._backup_read_only = backup_unknown, backup_read_only
        self._warn = warn
        self._checksum_path = primary_path.parent / f".{primary_path.name}.checksums"
        self._staging = StagingArea(primary_path)
        self._unchecked: set[Path] = set()
        self._trust_checksums = True

    def _get_name(self, path: Path) -> str:
        return path.relative_to(self.primary_path.parent).as_posix()

    def read_checksums(self) -> dict[str, str]:
        """Returns the stored checksums, by path relative to the primary file's directory."""
        try:
            return dict(json.loads(self._checksum_path.read_bytes()))
        except OSError, ValueError, TypeError:
            return {}

    def _store_checksums(self, checksums: dict[str, str]) -> None:
        """Stages the hidden checksum file. A group that has its own overrides this."""
        for path, temporary_path in self._staging.staged.items():
            if path not in self._unchecked:
                checksums[self._get_name(path)] = compute_checksum(temporary_path)
        if checksums:
            self.stage(self._checksum_path, unchecked=True).write_text(json.dumps(checksums))

    def ignore_checksums(self) -> None:
        """Treats the existing files as modified, so that they are backed up."""
        self._trust_checksums = False

    def is_unmodified(self, path: Path) -> bool:
        """Returns whether `path` exists with the contents that this group last wrote."""
        expected = self._trust_checksums and self.read_checksums().get(self._get_name(path))
        with self._convert_errors():
            return bool(expected) and path.is_file() and compute_checksum(path) == expected

    @contextmanager
    def _convert_errors(self) -> Iterator[None]:
        try:
            yield
        except MuralError:
            raise
        except OSError as error:
            cause = error.strerror or summarize_error(error)
            raise OutputError(f"Cannot write {self.primary_path}: {cause}.") from error

    def _check_file_type(self, path: Path) -> None:
        if not path.is_file():
            raise _make_overwrite_error(path, "it exists and is not a regular file")
        if is_read_only(path) and not self._backup_read_only:
            raise _make_overwrite_error(path, "it is read-only")

    def _check_backup_allowed(self, path: Path) -> None:
        if not (self._backup_unknown or self.read_checksums()):
            raise _make_overwrite_error(path, "it exists and is not a known muralinpaint output")

    def recover(self) -> None:
        """Rolls back what a killed process left of this group."""
        with self._convert_errors():
            self._staging.recover()

    def check_destinations(self, paths: Iterable[Path]) -> None:
        """Fails before a long computation if its results could not be written to `paths`.

        Raises:
            OutputError: One of `paths` is read-only, is not a file, or belongs to the user.
        """
        self.recover()
        for path in filter(os.path.lexists, paths):
            self._check_file_type(path)
            if path.stat().st_size:
                self._check_backup_allowed(path)

    def stage(self, path: Path, *, unchecked: bool = False) -> Path:
        """Returns a temporary path, which the caller fills and closes, that will become `path`.

        With `unchecked`, any file at `path` is replaced, and no checksum is stored. That is for
        files that nobody edits and that the caller has validated, such as a cache entry.
        """
        if unchecked:
            self._unchecked.add(path)
        elif os.path.lexists(path):
            self._check_file_type(path)
        return self._staging.stage(path)

    def write_text(self, path: Path, text: str) -> Path:
        """Stages UTF-8 text. Undecodable bytes of file names are escaped. Returns `stage(path)`."""
        temporary_path = self.stage(path)
        temporary_path.write_bytes(text.encode(errors="backslashreplace"))
        return temporary_path

    def delete_if_unmodified(self, path: Path) -> None:
        """Deletes an obsolete output of this group, unless it was edited or made read-only."""
        if self.is_unmodified(path) and not is_read_only(path):
            self._staging.delete(path)

    def _stage_backup(self, path: Path) -> None:
        checksum = compute_checksum(path)
        suffixes = (f"-{number}" if number > 1 else "" for number in count(1))
        for suffix in suffixes:
            backup_path = path.with_stem(f"{path.stem}.kept-{checksum[:8]}{suffix}")
            if not os.path.lexists(backup_path):
                temporary_path = shutil.copyfile(path, self._staging.stage(backup_path))
                flush_file(temporary_path)
                with suppress(OSError):  # some network file systems have no modes
                    shutil.copystat(path, temporary_path)
                break
            if backup_path.is_file() and compute_checksum(backup_path) == checksum:
                break
        self.backup_messages.append(
            f"{path.name} was edited or has another origin, so it is kept as {backup_path.name}."
        )

    def _commit(self) -> None:
        outputs = {p: t for p, t in self._staging.staged.items() if p not in self._unchecked}
        versions = {path: get_file_version(path) for path in outputs}
        self._store_checksums(self.read_checksums())
        for temporary_path in self._staging.staged.values():
            flush_file(temporary_path)
        for path in filter(os.path.lexists, outputs):
            self._check_file_type(path)
            if is_read_only(path):
                self._stage_backup(path)
                continue
            if not (self.is_unmodified(path) or _is_prefix(path, outputs[path])):
                self._check_backup_allowed(path)
                self._stage_backup(path)
            with suppress(OSError):
                shutil.copymode(path, outputs[path])
        for path in outputs:
            if get_file_version(path) != versions[path]:
                raise OutputError(f"Cannot write {path}: another program is modifying it.")
        self._staging.commit()

    @contextmanager
    def begin(self) -> Iterator[Self]:
        """Commits the files staged in the block if it succeeds, and otherwise changes nothing.

        Raises:
            OutputError: A destination may not be replaced, or writing failed.
        """
        self._staging, self.backup_messages = StagingArea(self.primary_path), []
        with self._convert_errors(), self._staging.lock():
            yield self
            self._commit()
        for message in self.backup_messages if self._warn else ():
            warnings.warn(message, stacklevel=3)
