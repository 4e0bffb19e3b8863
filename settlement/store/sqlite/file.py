"""Checks that a SQLite file can hold a ledger, and that it is still the file that was opened."""

import os
import sqlite3
import threading
from contextlib import suppress
from pathlib import Path

lazy import psutil

from settlement.domain.errors import InvalidURL, NotALedger, StorageError, Unavailable

OLDEST_SQLITE = (3, 35, 2)
"""The queries need RETURNING."""

_NETWORK_FILE_SYSTEMS = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "afs", "webdav", "davfs"),
    *("ceph", "ceph-fuse", "glusterfs", "lustre", "gpfs", "beegfs", "juicefs"),
    *("sshfs", "s3fs", "gcsfuse", "rclone"),
}

# Closing any descriptor of a file drops the locks that other threads hold on it.
_creating = threading.Lock()


def prepare_file(path: str, *, create: bool) -> None:
    """Refuse a place where a ledger would not be safe, and create the file if that is allowed."""
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise StorageError(
            f"a ledger needs SQLite {'.'.join(map(str, OLDEST_SQLITE))} or newer, and this "
            f"Python has {sqlite3.sqlite_version}; upgrade it, or use PostgreSQL"
        )
    if os.path.isdir(path):
        raise InvalidURL(f"{path!r} is a directory; give the path of a file")
    if (kind := _file_system(path)).removeprefix("fuse.") in _NETWORK_FILE_SYSTEMS:
        raise InvalidURL(
            f"{path!r} is on a network file system ({kind}), where SQLite's write-ahead log "
            "does not work; use a local disk, or PostgreSQL"
        )
    with _creating:
        if os.path.exists(path):
            if os.path.getsize(path) == 1:  # SQLite would take it for empty, and write.
                raise NotALedger("the file is not a SQLite database; check the path")
            return
        if not create:
            raise NotALedger(f"there is no ledger at {path!r}; check the path")
        try:
            _create_private(path)
        except OSError as error:
            raise InvalidURL(f"cannot create {path!r}: {error.strerror}") from None


def _file_system(path: str) -> str:
    """The type of the innermost mount that holds `path`."""
    mounts = {mount.mountpoint: mount.fstype for mount in psutil.disk_partitions(all=True)}
    real = Path(os.path.realpath(path))
    return next((mounts[str(up)] for up in (real, *real.parents) if str(up) in mounts), "")


def _create_private(path: str) -> None:
    """SQLite gives its side files the mode of the main one."""
    with suppress(FileExistsError):
        os.close(os.open(os.path.realpath(path), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


class OpenedFile:
    """A file as it was when it was opened. SQLite goes on writing to one that was deleted."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._identity: tuple[int, int] | None = None
        self.check()

    def check(self) -> None:
        """Note its `size`. Raises `Unavailable` if its path no longer leads to it."""
        try:
            found = os.stat(self._path)
        except OSError as error:
            raise self._gone(f"was deleted or moved ({error.strerror})") from None
        identity = found.st_dev, found.st_ino
        if identity != self._identity:
            if self._identity:
                raise self._gone("was replaced by another file")
            self._identity = identity
        self.size = found.st_size

    def _gone(self, how: str) -> Unavailable:
        return Unavailable(f"{self._path!r} {how} under the open ledger; open a new ledger")
