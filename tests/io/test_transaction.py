"""Groups of files are replaced atomically, and no user's file is destroyed."""

import errno
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest

import muralinpaint as mi
from muralinpaint.io import transaction as transaction_module
from muralinpaint.io.transaction import OutputTransaction


class SimulatedKill(BaseException):
    pass


def write_group(directory, files, obsolete=(), **options):
    with OutputTransaction(directory / "a.txt", **options).begin() as transaction:
        for name, text in files.items():
            transaction.write_text(directory / name, text)
        for name in obsolete:
            transaction.delete_if_unmodified(directory / name)
    return transaction


def read_files(directory):
    paths = [path for path in directory.rglob("*") if path.is_file()]
    return {path.relative_to(directory).as_posix(): path.read_text() for path in paths}


@contextmanager
def inject_error(call_index, error, has_hard_links):
    """Fails one rename, link or deletion. After a kill, every later one fails too."""
    calls = count()

    def wrap(function):
        def call(*arguments, **options):
            index = next(calls)
            if index == call_index or (index > call_index and error is SimulatedKill):
                raise error
            return function(*arguments, **options)

        return call

    def reject_link(*_, **__):
        raise OSError(errno.EPERM, "Operation not permitted")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "replace", wrap(os.replace))
        patch.setattr(os, "link", wrap(os.link) if has_hard_links else reject_link)
        patch.setattr(Path, "unlink", wrap(Path.unlink))
        yield calls


@pytest.mark.parametrize("has_hard_links", [True, False])
@pytest.mark.parametrize("error", [SimulatedKill, KeyboardInterrupt, PermissionError])
def test_an_error_at_any_step_gives_the_old_files_or_the_new(
    error, has_hard_links, tmp_path, monkeypatch
):
    monkeypatch.setattr(os, "fsync", lambda _: None)

    def prepare(directory):
        write_group(directory, {"a.txt": "old a", "b.txt": "old b", "c.txt": "old c"})
        (directory / "b.txt").write_text("edited")
        return read_files(directory)

    def update(directory):
        files = {"a.txt": "new a", "b.txt": "new b", "sub/d.txt": "new d"}
        write_group(directory, files, ["c.txt"], warn=False)

    old = prepare(tmp_path / "reference")
    with inject_error(10**9, error, has_hard_links) as calls:
        update(tmp_path / "reference")
    new, outcomes = read_files(tmp_path / "reference"), []
    assert "c.txt" not in new and "edited" in new.values()
    for call_index in range(next(calls)):
        directory = tmp_path / str(call_index)
        prepare(directory)
        with inject_error(call_index, error, has_hard_links), suppress(error, mi.OutputError):
            update(directory)
        if error is not SimulatedKill:
            visible = {k: v for k, v in read_files(directory).items() if ".partial" not in k}
            assert visible in (old, new)
        OutputTransaction(directory / "a.txt").recover()
        outcomes.append([old, new].index(read_files(directory)))
    assert set(outcomes) == {0, 1}


def test_recovery_keeps_a_file_edited_after_the_kill(tmp_path):
    for call_index in range(16):
        directory = tmp_path / str(call_index)
        write_group(directory, {"a.txt": "old a", "b.txt": "old b"})
        with inject_error(call_index, SimulatedKill, True), suppress(SimulatedKill):
            write_group(directory, {"a.txt": "new a", "b.txt": "new b"})
        (directory / "b.txt").write_text("edited afterwards")
        write_group(directory, {"a.txt": "last a", "b.txt": "last b"}, warn=False)
        files = read_files(directory)
        assert "edited afterwards" in files.values()
        assert not any(".partial" in name for name in files)


def test_an_unknown_file_is_an_error_and_nothing_is_written(tmp_path):
    (tmp_path / "b.txt").write_text("notes")
    with pytest.raises(mi.OutputError, match=r"b\.txt: it exists and is not a known"):
        write_group(tmp_path, {"a.txt": "a", "b.txt": "b"})
    assert read_files(tmp_path) == {"b.txt": "notes"}


@pytest.mark.parametrize("existing", ["", "con", "contents"])
def test_an_empty_truncated_or_equal_file_is_replaced(existing, tmp_path):
    (tmp_path / "a.txt").write_text(existing)
    assert write_group(tmp_path, {"a.txt": "contents"}).backup_messages == []
    assert (tmp_path / "a.txt").read_text() == "contents"


def test_an_edited_backup_is_not_replaced_by_a_later_one(tmp_path):
    write_group(tmp_path, {"a.txt": "output"})
    for text in ("first", "second"):
        (tmp_path / "a.txt").write_text("edited")
        with pytest.warns(UserWarning, match=r"a\.txt .* kept as a\.kept-") as caught:
            write_group(tmp_path, {"a.txt": "output"})
        backup = tmp_path / str(caught[0].message).split()[-1].rstrip(".")
        assert backup.read_text() == "edited"
        backup.write_text(text)
    assert sorted(path.read_text() for path in tmp_path.glob("a.kept-*")) == ["first", "second"]


def test_a_read_only_file_is_neither_replaced_nor_deleted(tmp_path):
    write_group(tmp_path, {"a.txt": "a", "b.txt": "b"})
    (tmp_path / "b.txt").chmod(0o444)
    with pytest.raises(mi.OutputError, match="read-only"):
        write_group(tmp_path, {"a.txt": "new", "b.txt": "new"})
    write_group(tmp_path, {"a.txt": "new"}, ["b.txt"])
    assert (tmp_path / "b.txt").read_text() == "b"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")
def test_a_replaced_file_keeps_its_mode(tmp_path):
    write_group(tmp_path, {"a.txt": "a"})
    (tmp_path / "a.txt").chmod(0o600)
    write_group(tmp_path, {"a.txt": "new"})
    assert (tmp_path / "a.txt").stat().st_mode & 0o777 == 0o600


def test_a_file_edited_while_it_is_verified_is_not_replaced(tmp_path, monkeypatch):
    write_group(tmp_path, {"a.txt": "a"})
    compute_checksum = transaction_module.compute_checksum

    def hash_then_edit(path):
        checksum = compute_checksum(path)
        if path.name == "a.txt":
            path.write_text("edited")
        return checksum

    monkeypatch.setattr(transaction_module, "compute_checksum", hash_then_edit)
    with pytest.raises(mi.OutputError, match="another program is modifying it"):
        write_group(tmp_path, {"a.txt": "new"})
    assert (tmp_path / "a.txt").read_text() == "edited"


def test_concurrent_writers_leave_one_consistent_group(tmp_path):
    def write(index):
        return write_group(tmp_path, {"a.txt": str(index), "b.txt": str(index)}).backup_messages

    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(write, range(12)))
    files = read_files(tmp_path)
    assert files.keys() == {"a.txt", "b.txt", ".a.txt.checksums"}
    assert files["a.txt"] == files["b.txt"]


def test_a_journal_cannot_name_a_file_outside_its_directory(tmp_path):
    outside = tmp_path / "notes.txt"
    outside.write_text("notes")
    with inject_error(1, SimulatedKill, True), suppress(SimulatedKill):
        write_group(tmp_path / "out", {"a.txt": "a"})
    (journal,) = (tmp_path / "out").glob("*.journal")
    version = [outside.stat().st_size, outside.stat().st_mtime_ns]
    journal.write_text(json.dumps([["../notes.txt", False, version]] * 4))
    OutputTransaction(tmp_path / "out" / "a.txt").recover()
    assert read_files(tmp_path) == {"notes.txt": "notes"}
