"""The folder in which compiled code outlives its process.

An entry is a checksum and a payload, in a file named after its key. It appears by a rename, so
processes share the folder without locks. Nothing that goes wrong here costs more than time.
"""

import hashlib
import os
import re
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Literal

from pypto_mlir.environment import CACHE_DIR
from pypto_mlir.runtime.settings import value_of

MAX_BYTES = 256 << 20
MAX_ENTRIES = 4096

Kind = Literal["kernel", "support"]
"""What an entry holds, which is the suffix of its file."""

_OWN_NAME = re.compile(r"[0-9a-f]{64}\.(kernel|support|[0-9a-f]{16}\.partial)")
"""The names of entries and of their drafts. The folder may hold the user's files too."""
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def folder() -> str:
    """The cache's folder: `PYPTO_CACHE_DIR`, or else one among the user's caches."""
    if chosen := value_of(CACHE_DIR):
        return chosen
    base = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(base):
        base = os.path.expanduser("~/Library/Caches" if sys.platform == "darwin" else "~/.cache")
    if not os.path.isabs(base):
        raise FileNotFoundError("this user has no home folder")
    return os.path.join(base, "pypto-mlir")


def _trusted_status(descriptor: int) -> os.stat_result:
    """The status of a file that no other user can have written; otherwise `PermissionError`.

    An entry is code that this process will run, and anybody can compute a checksum.
    """
    status = os.fstat(descriptor)
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError("another user could have written this")
    return status


@contextmanager
def _opened_folder() -> Iterator[int]:
    """The folder's descriptor. All access is through it, so the folder checked is the one used."""
    descriptor = os.open(folder(), os.O_RDONLY | os.O_DIRECTORY)
    try:
        _trusted_status(descriptor)
        yield descriptor
    finally:
        os.close(descriptor)


def _open_in(directory: int, name: str, flags: int) -> int:
    return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=directory)


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def load(key: str, kind: Kind = "kernel") -> bytes | None:
    """The payload that was stored under `key`, a SHA-256 in hex, if it is there and intact."""
    with (
        suppress(OSError),
        _opened_folder() as directory,
        open(f"{key}.{kind}", "rb", opener=partial(_open_in, directory)) as file,
    ):
        status = _trusted_status(file.fileno())
        if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_BYTES:
            checksum, payload = file.read(_CHECKSUM_BYTES), file.read()
            if checksum == _checksum(key, payload):
                with suppress(OSError):  # File systems are lax about the time of the last use.
                    os.utime(file.fileno(), ns=(time.time_ns(), status.st_mtime_ns))
                return payload
    return None


def store(key: str, payload: bytes, kind: Kind = "kernel") -> None:
    with suppress(OSError):
        os.makedirs(folder(), 0o700, exist_ok=True)
        with _opened_folder() as directory:
            draft = f"{key}.{os.urandom(8).hex()}.partial"
            try:
                with open(draft, "xb", opener=partial(_open_in, directory)) as file:
                    file.write(_checksum(key, payload) + payload)
                os.utime(draft, ns=(now := time.time_ns(), now), dir_fd=directory)
                os.replace(draft, f"{key}.{kind}", src_dir_fd=directory, dst_dir_fd=directory)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=directory)
            _evict(directory)


def _evict(directory: int) -> None:
    """Keeps the entries that were used last. Drafts that a killed process left age out too."""
    entries: list[tuple[int, int, str]] = []
    for name in filter(_OWN_NAME.fullmatch, os.listdir(directory)):
        with suppress(FileNotFoundError):
            status = os.lstat(name, dir_fd=directory)
            entries.append((status.st_atime_ns, status.st_size, name))
    total = 0
    for count, (_, size, name) in enumerate(sorted(entries, reverse=True), 1):
        total += size
        if total > MAX_BYTES or count > MAX_ENTRIES:
            with suppress(OSError):
                os.unlink(name, dir_fd=directory)
