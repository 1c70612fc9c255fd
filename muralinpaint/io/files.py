"""Paths of inputs, outputs and sidecars, and checks on them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from muralinpaint.errors import MuralError, OutputError
from muralinpaint.io.transaction import OutputTransaction


@cache
def _get_initial_pid() -> int:
    return os.getpid()


def check_not_forked() -> None:
    """Raises `MuralError` in a process forked after libvips was used, where it would deadlock."""
    if _get_initial_pid() != os.getpid():
        raise MuralError(
            "Image files cannot be used in a process that was forked after one was read: "
            "start workers with the 'spawn' method."
        )


def to_path(name: str | os.PathLike[str]) -> Path:
    """Returns a path with the home directory expanded. "~wall.png" remains a file name."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def is_same_file(first: Path | None, second: Path | None) -> bool:
    """Returns whether two paths refer to the same existing file, following links."""
    with suppress(OSError):
        # Resolved first, because "new/../wall.png" does not exist until "new" is created.
        return bool(first and second and first.resolve().samefile(second.resolve()))
    return False


def get_file_signature(path: Path) -> tuple[int, ...] | None:
    """Returns metadata that changes when a file is written or replaced; None if it is missing."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def check_not_input(path: Path, inputs: Iterable[Path]) -> None:
    """Raises `OutputError` if `path` is a directory, or the same file as any of `inputs`."""
    if os.path.isdir(path):  # noqa: PTH112 - pathlib raises on a name that is too long
        raise OutputError(f"Cannot write {path}: it is a directory, and a file path is expected.")
    if any(is_same_file(path, source) for source in inputs):
        raise OutputError(f"Cannot write {path}: it is an input, and inputs are never overwritten.")


def get_sidecar_path(output: Path, suffix: str) -> Path:
    """Appends `suffix` to the full name of `output`, so that no two outputs share a sidecar."""
    return output.with_name(f"{output.name}.{suffix}")


def get_record_path(output: Path) -> Path:
    """Returns the path of the record of `output`."""
    return get_sidecar_path(output, "record.json")


def is_saved_result(path: Path) -> bool:
    """Returns whether `path` is a saved restoration, or one of its sidecar images."""
    names = (path, path.with_suffix("").with_suffix(""))
    return any(os.path.exists(get_record_path(name)) for name in names)  # noqa: PTH110


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which becomes `path` as a single-file `OutputTransaction`."""
    with OutputTransaction(path, backup_unknown=is_saved_result(path)).begin() as transaction:
        yield transaction.stage(path)


def check_directory_writable(directory: Path) -> None:
    """Raises `OutputError` if `directory` cannot be written or created. Call before long work."""
    ancestor = next(
        path for path in (directory, *directory.absolute().parents) if os.path.lexists(path)
    )
    if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
        raise OutputError(f"Cannot write into {directory}: {ancestor} is not a writable directory.")
