import errno
import fcntl

from gematlas.atlas_data.util.files import replace_file
from gematlas.atlas_data.util.locks import LockFile


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_temporary_files_are_removed_only_when_their_writer_is_gone(tmp_path):
    for name in ("dead.0", "dead.lock", "alive.0"):
        (tmp_path / f".gematlas.{name}.partial").touch()
    held = LockFile(tmp_path / ".gematlas.alive.lock.partial")
    assert held.acquire()

    replace_file(tmp_path / "file", b"new")
    held.release()

    assert names(tmp_path) == [".gematlas.alive.0.partial", "file"]


def test_a_file_system_without_locks_can_be_written(tmp_path, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    (tmp_path / ".gematlas.other.0.partial").touch()
    monkeypatch.setattr(fcntl, "flock", unsupported)

    replace_file(tmp_path / "file", b"new")

    assert names(tmp_path) == [".gematlas.other.0.partial", "file"]
