"""Read and write files safely, although others may read them or change their folders.

Whoever can write a folder can put a link or a FIFO under any name in it, at any moment. So a
folder is opened once, and its entries are reached through that descriptor.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import grp
import os
import pwd
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, Callable, NamedTuple, Optional

from gmond_batch import limits
from gmond_batch.errors import LimitError, failing_to

_MOST_LINKS = 40
EVERY_USER = "every user"
#: The mode of a file that only its owner may read.
PRIVATE = 0o600

_DRAFT = re.compile(r"\.(?P<name>.+)\.[0-9a-f]{8}\.draft", re.DOTALL)
#: The folders from which this process has already removed abandoned drafts.
_swept: set[Path] = set()


class Folder:
    """An open folder, to be used in a `with`. No method follows a link or waits for a FIFO.

    Each takes the name of one entry, and raises `OSError`.
    """

    def __init__(self, path: Path, descriptor: int) -> None:
        self.path = path
        self.descriptor = descriptor

    def __enter__(self) -> Folder:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        os.close(self.descriptor)

    def subfolder(self, name: str, *, create: bool = False, mode: int = 0o777) -> Folder:
        if create and not self.has(name):
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, mode, dir_fd=self.descriptor)
        flags = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
        return Folder(self.path / name, self._open(name, flags))

    def names(self) -> list[str]:
        with self._readable() as descriptor:
            return os.listdir(descriptor)

    def status(self, name: str) -> os.stat_result:
        return os.lstat(name, dir_fd=self.descriptor)

    def has(self, name: str) -> bool:
        try:
            self.status(name)
        except FileNotFoundError:
            return False
        return True

    def open(self, name: str, flags: int = os.O_RDONLY, mode: int = 0o644) -> int:
        """Open a regular file. One that is to be changed must have no second hard link."""
        cautious = (flags & ~os.O_TRUNC) | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
        descriptor = self._open(name, cautious, mode)
        try:
            found = os.fstat(descriptor)
            if not stat.S_ISREG(found.st_mode):
                raise _not_regular(self.path / name)
            if flags & (os.O_WRONLY | os.O_RDWR) and found.st_nlink > 1:
                raise OSError(errno.EMLINK, "it is a hard link", str(self.path / name))
            if flags & os.O_TRUNC:
                os.ftruncate(descriptor, 0)
        except OSError:
            os.close(descriptor)
            raise
        return descriptor

    def read(self, name: str, limit: int = limits.CONFIG_BYTES) -> tuple[bytes, os.stat_result]:
        """Return a regular file's bytes, and the status of the very file that they came from."""
        with open(self.open(name), "rb") as file:
            data = file.read(limit + 1)
            if len(data) > limit:
                raise LimitError(f"{self.path / name} is over {limit:,} bytes")
            return data, os.fstat(file.fileno())

    @contextlib.contextmanager
    def writing(self, name: str, mode: Optional[int] = None) -> Iterator[BinaryIO]:
        """Write a draft, which durably takes the place of `name` if the block succeeds.

        Without a `mode`, an existing file keeps its mode and owner, and a new one obeys the umask.
        """
        if self.path not in _swept:
            _swept.add(self.path)
            self.remove_drafts()
        old = self._file_to_imitate(name) if mode is None else None
        draft, descriptor = self._new_draft(name, PRIVATE if old or mode is not None else 0o666)
        try:
            with open(descriptor, "wb") as file:
                yield file
                file.flush()
                if old:
                    _imitate(descriptor, old)
                elif mode is not None:
                    os.fchmod(descriptor, mode)
                os.fsync(descriptor)
                self.move(draft, self, name)
        finally:
            self.remove(draft)
        # Not every folder can be read, and not every file system can sync one.
        with contextlib.suppress(OSError), self._readable() as folder:
            os.fsync(folder)

    def replace(self, name: str, data: bytes, mode: Optional[int] = None) -> None:
        with self.writing(name, mode) as file:
            file.write(data)

    def move(self, name: str, to: Folder, new_name: str) -> None:
        os.replace(name, new_name, src_dir_fd=self.descriptor, dst_dir_fd=to.descriptor)

    def remove(self, name: str) -> None:
        """Remove an entry, if it exists."""
        with contextlib.suppress(FileNotFoundError):
            os.unlink(name, dir_fd=self.descriptor)

    def remove_drafts(self, name: Optional[str] = None, *, dry_run: bool = False) -> list[str]:
        """Remove and list the drafts that killed writers left, of one file or of every file."""
        removed = []
        with contextlib.suppress(OSError):
            for entry in self.names():
                match = _DRAFT.fullmatch(entry)
                if not match or name not in (None, match["name"]):
                    continue
                with contextlib.suppress(OSError), open(self.open(entry), "rb") as draft:
                    # A writer that is alive holds the lock.
                    fcntl.flock(draft, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    if not dry_run:
                        self.remove(entry)
                    removed.append(entry)
        return removed

    def _new_draft(self, name: str, mode: int) -> tuple[str, int]:
        """Create and lock a draft, and return its name and descriptor."""
        while True:
            draft = f".{name}.{os.urandom(4).hex()}.draft"
            descriptor = self.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
            # Another process may take the draft for abandoned before we have locked it.
            if _lock(descriptor) and self.has(draft):
                return draft, descriptor
            os.close(descriptor)
            self.remove(draft)

    def _file_to_imitate(self, name: str) -> Optional[os.stat_result]:
        """Return the status of the regular file of that name, unless a stranger may own it."""
        old = self.status(name) if self.has(name) else None
        if old is None or not stat.S_ISREG(old.st_mode):
            return None
        is_public_folder = os.fstat(self.descriptor).st_mode & stat.S_IWOTH
        return None if is_public_folder and old.st_uid != os.geteuid() else old

    def _open(self, name: str, flags: int, mode: int = 0o644) -> int:
        path = self.path / name
        if os.sep in name:
            raise OSError(errno.EINVAL, "a file's name cannot hold a slash", str(path))
        try:
            return os.open(name, flags, mode, dir_fd=self.descriptor)
        except OSError as error:
            # The kernel's words for these two cases are about loops and devices.
            if error.errno in (errno.ELOOP, errno.ENOTDIR) and _is_link(self, name):
                raise OSError(errno.ELOOP, f"{path} is a symbolic link", str(path)) from None
            if error.errno == errno.ENXIO:
                raise _not_regular(path) from None
            raise

    @contextlib.contextmanager
    def _readable(self) -> Iterator[int]:
        descriptor = os.open(".", os.O_RDONLY, dir_fd=self.descriptor)
        try:
            yield descriptor
        finally:
            os.close(descriptor)


def open_folder(path: Path, *, create: bool = False) -> Folder:
    """Open a folder, or raise `OSError`. Root follows only the links that root has made."""
    names, links = list(path.parts), 0
    folder = _start("/" if path.is_absolute() else ".")
    try:
        while names:
            name = names.pop(0)
            if os.path.isabs(name):
                inner = _start("/")
            elif _is_link(folder, name):
                links += 1
                if links > _MOST_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))
                names[:0] = _trusted_target(folder, name).parts
                continue
            else:
                inner = folder.subfolder(name, create=create)
            folder.close()
            folder = inner
    except BaseException:
        folder.close()
        raise
    return Folder(path, folder.descriptor)


def resolve(path: Path) -> Path:
    """Follow a link at `path`, by the rule of `open_folder`. Raises `OSError`."""
    for _ in range(_MOST_LINKS):
        with open_folder(path.parent) as folder:
            if not _is_link(folder, path.name):
                return path
            path = path.parent / _trusted_target(folder, path.name)
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))


def open_regular(path: Path, flags: int = os.O_RDONLY, mode: int = 0o644) -> int:
    """`os.open`, by the rules of `open_folder` and `Folder.open`. Raises `OSError`."""
    with open_folder(path.parent) as folder:
        return folder.open(path.name, flags, mode)


def read(path: Path, limit: int = limits.CONFIG_BYTES) -> bytes:
    """Read a regular file, and refuse a link."""
    with failing_to("read", path), open_folder(path.parent) as folder:
        return folder.read(path.name, limit)[0]


def replace(path: Path, data: bytes, mode: Optional[int] = None) -> None:
    """Write a file so that a reader, or a crash, sees the old content or all of the new.

    Without a `mode`, an existing file keeps its mode and owner, and a new one obeys the umask.
    """
    with writing(path, mode) as file:
        file.write(data)


@contextlib.contextmanager
def writing(path: Path, mode: Optional[int] = None) -> Iterator[BinaryIO]:
    """Write a file as `replace` does, piece by piece. A link at `path` is itself replaced."""
    with failing_to("write", path), open_folder(path.parent) as folder:  # noqa: SIM117
        with folder.writing(path.name, mode) as file:
            yield file


@contextlib.contextmanager
def drafted(path: Path, mode: Optional[int] = None) -> Iterator[Path]:
    """Write a file as `replace` does, through a name in a private folder, as SQLite needs."""
    with writing(path, mode) as file, tempfile.TemporaryDirectory() as private:
        draft = Path(private, path.name)
        draft.touch()
        yield draft
        with open(draft, "rb") as written:
            shutil.copyfileobj(written, file)


def remove_drafts(path: Path, *, dry_run: bool = False) -> list[Path]:
    """Remove and list a file's abandoned drafts. The first write in a folder does so by itself."""
    with contextlib.suppress(OSError), open_folder(path.parent) as folder:
        return [path.parent / name for name in folder.remove_drafts(path.name, dry_run=dry_run)]
    return []


def make_folder(path: Path) -> None:
    with failing_to("make the folder", path):
        open_folder(path, create=True).close()


class Opening(NamedTuple):
    """A file or folder that someone other than root and we can change."""

    path: Path
    #: Such as "user nobody", "group staff" or "every user".
    who: str

    def __str__(self) -> str:
        return f"{self.who} can write {self.path}"


def openings(path: Path) -> list[Opening]:
    """List each way in which another user could change `path`, which need not exist."""
    target = Path(os.path.realpath(path))
    found = []
    for place in way_to(path):
        with contextlib.suppress(OSError):
            if not place.is_symlink() and (
                who := _other_writer(place, is_ancestor=place != target)
            ):
                found.append(Opening(place, who))
    return found


def way_to(path: Path) -> list[Path]:
    """List each folder, link and file that is passed on the way to `path`, which need not exist."""
    names, here, links = list(path.absolute().parts), Path("/"), 0
    passed = []
    while names and links <= _MOST_LINKS:
        place = Path(os.path.normpath(here / names.pop(0)))
        passed.append(place)
        try:
            names[:0] = place.readlink().parts
            links += 1
        except OSError:
            here = place
    return list(dict.fromkeys(passed))


def other_writer(path: Path) -> Optional[str]:
    """Say who else could change what is at `path`, if anyone could."""
    return next(map(str, openings(path)), None)


def _other_writer(path: Path, *, is_ancestor: bool) -> Optional[str]:
    found = path.stat()
    # In a folder like /tmp, only the folder's owner can replace another user's entry.
    mode = 0 if is_ancestor and found.st_mode & stat.S_ISVTX else found.st_mode
    if mode & stat.S_IWOTH:
        return EVERY_USER
    if found.st_uid not in (0, os.geteuid()):
        return f"user {_name(pwd.getpwuid, found.st_uid)}"
    if mode & stat.S_IWGRP:
        # With an ACL, the group's bits are the most that any of its entries grants.
        if "system.posix_acl_access" in os.listxattr(path):
            return "a user or group in its ACL"
        if found.st_gid != 0:
            return f"group {_name(grp.getgrgid, found.st_gid)}"
    return None


def _name(look_up: Callable[[int], Sequence[Any]], number: int) -> str:
    try:
        return str(look_up(number)[0])
    except KeyError:
        return str(number)


def _lock(descriptor: int) -> bool:
    """Lock a file, and return False if another process holds it."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        pass  # Not every file system has locks.
    return True


def _imitate(descriptor: int, old: os.stat_result) -> None:
    """Give an open file the owner, the group and the mode of the file that it replaces."""
    mode = old.st_mode & 0o777
    with contextlib.suppress(OSError):
        os.fchown(descriptor, old.st_uid, -1)
    try:
        os.fchown(descriptor, -1, old.st_gid)
    except OSError:
        # Our own group must not gain what was granted to another.
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    os.fchmod(descriptor, mode)


def _start(place: str) -> Folder:
    return Folder(Path(place), os.open(place, os.O_PATH | os.O_DIRECTORY))


def _is_link(folder: Folder, name: str) -> bool:
    return bool(name) and folder.has(name) and stat.S_ISLNK(folder.status(name).st_mode)


def _trusted_target(folder: Folder, name: str) -> Path:
    # Through one descriptor, so that the owner and the target are those of the same link.
    link = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder.descriptor)
    try:
        if os.geteuid() == 0 and os.fstat(link).st_uid != 0:
            path = folder.path / name
            raise OSError(errno.ELOOP, f"{path} is another user's symbolic link", str(path))
        return Path(os.readlink("", dir_fd=link))
    finally:
        os.close(link)


def _not_regular(path: Path) -> OSError:
    return OSError(errno.EINVAL, "it is not a regular file", str(path))
