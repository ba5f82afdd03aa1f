"""Unpacking tar and zip archives without writing outside the target, or leaving half a tree behind."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import re
import shutil
import stat
import tarfile
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

__all__ = ["extract", "is_archive", "read_members", "reading"]

PathLike = str | os.PathLike[str]

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError)


class _Member(NamedTuple):
    name: str
    size: int
    mode: int
    open: Callable[[], Any]


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Names the file in an error from decompressing it."""
    try:
        yield
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno is not None:  # gzip and bz2 report bad data without a number
            raise
        cause = str(error).partition("\n")[0].rstrip(":")
        raise ValueError(f"{path} is cut off, damaged or not of the expected kind ({cause})") from error


def is_archive(path: PathLike) -> bool:
    """Whether the file is a tar archive, perhaps compressed, or a zip archive."""
    with reading(path):
        return tarfile.is_tarfile(path) or zipfile.is_zipfile(path)


def _members(path: PathLike, stack: contextlib.ExitStack) -> Iterator[_Member]:
    if tarfile.is_tarfile(path):
        tar = stack.enter_context(tarfile.open(path))  # noqa: SIM115
        for item in tar:
            kind = stat.S_IFDIR if item.isdir() else stat.S_IFREG if item.isfile() else stat.S_IFLNK
            yield _Member(item.name, item.size, kind | item.mode & 0o777, functools.partial(tar.extractfile, item))
    else:
        package = stack.enter_context(zipfile.ZipFile(path))
        for entry in package.infolist():
            mode = entry.external_attr >> 16
            kind = stat.S_IFDIR if entry.is_dir() else stat.S_IFLNK if stat.S_ISLNK(mode) else stat.S_IFREG
            yield _Member(entry.filename, entry.file_size, kind | mode & 0o777, functools.partial(package.open, entry))


def read_members(path: PathLike, pattern: str) -> dict[str, bytes]:
    """The files of an archive whose paths end in a match of `pattern`, keyed by that part. Hidden ones are skipped."""
    wanted, found = re.compile(f"(?:^|/)({pattern})$"), {}
    with reading(path), contextlib.ExitStack() as stack:
        for member in _members(path, stack):
            hidden = member.name.rpartition("/")[2].startswith(".")
            if stat.S_ISREG(member.mode) and not hidden and (match := wanted.search(member.name)):
                with member.open() as file:
                    found[match[1]] = file.read()
    return found


def _write(source: IO[bytes], target: Path, mode: int) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    opener = functools.partial(os.open, mode=0o777 if mode & stat.S_IXUSR else 0o666)
    with source, open(target, "wb", opener=opener) as file:
        shutil.copyfileobj(source, file)


def _unpack(path: PathLike, folder: Path) -> None:
    room = shutil.disk_usage(folder).free
    with reading(path), contextlib.ExitStack() as stack:
        for member in _members(path, stack):
            name = PurePosixPath(member.name.replace("\\", "/"))
            if name.is_absolute() or ".." in name.parts:
                raise ValueError(f"{path} is refused: its member {member.name!r} lies outside the archive's folder")
            if (room := room - member.size) < 0:
                raise OSError(errno.ENOSPC, "the archive unpacks to more than the disk has free", os.fspath(path))
            if stat.S_ISDIR(member.mode):
                (folder / name).mkdir(parents=True, exist_ok=True)
            elif stat.S_ISREG(member.mode):
                _write(member.open(), folder / name, member.mode)
            else:
                warnings.warn(f"{path}: skipped {member.name!r}, which is a link or a device", stacklevel=3)


def _merge(source: Path, target: Path) -> None:
    """Moves `source` to `target`, keeping whatever else a folder there holds."""
    try:
        os.replace(source, target)
    except OSError:
        if not (source.is_dir() and target.is_dir()):
            raise
        for child in list(source.iterdir()):
            _merge(child, target / child.name)


def extract(path: PathLike, into: PathLike | None = None) -> str:
    """Unpacks an archive into the folder `into`, and returns that folder.

    By default an archive of one file or folder leaves that beside itself; any other gets a folder of its own name.
    """
    archive = Path(path)
    if not is_archive(archive):
        raise ValueError(f"{path} is neither a tar nor a zip archive")
    home = archive.parent if into is None else Path(into).parent
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unpacking.", dir=home) as scratch:
        source = Path(scratch, "contents")
        source.mkdir()
        _unpack(archive, source)
        tops = [top for top in source.iterdir() if top.name != "__MACOSX"]
        if into is not None:
            target = Path(into)
        elif len(tops) == 1 and tops[0].name != archive.name:
            source, target = tops[0], home / tops[0].name
        else:
            target = home / (archive.stem if archive.suffix else f"{archive.name}_files")
        _merge(source, target)
    return str(target)
