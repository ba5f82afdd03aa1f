"""Writing a file so that it is always either the old one or the new one."""

import contextlib
import io
import os
import stat
from collections.abc import Iterator
from typing import Any, BinaryIO

__all__ = ["replacing"]


class _WrittenBehind(io.FileIO):
    """Starts each large write on its way to the disk at once, so that the last flush has little to wait for."""

    def write(self, data: Any) -> int:
        count = super().write(data)
        if count >= 1 << 20:
            with contextlib.suppress(OSError):
                os.posix_fadvise(self.fileno(), self.tell() - count, count, os.POSIX_FADV_DONTNEED)
        return count


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Gives a file that takes the place of `path` once the block succeeds. Makes missing folders and follows links."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a rename would replace /dev/null or a pipe
            with open(path, "wb") as file:
                yield file
        else:
            with _renamed_to(os.path.realpath(path)) as temporary:
                yield temporary
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None


@contextlib.contextmanager
def _renamed_to(target: str) -> Iterator[BinaryIO]:
    folder, name = os.path.split(target)
    if not os.path.exists(folder):
        os.makedirs(folder, exist_ok=True)
    temporary = os.path.join(folder, f".{name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        with io.BufferedWriter(_WrittenBehind(temporary, "x")) as file:
            with contextlib.suppress(FileNotFoundError, PermissionError):
                os.fchmod(file.fileno(), stat.S_IMODE(os.stat(target).st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise
