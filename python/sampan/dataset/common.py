"""Finding a dataset's files: where the user says, in the cache, or by downloading them."""

from __future__ import annotations

import codecs
import contextlib
import errno
import io
import os
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from sampan.utils.archive import PathLike, read_members
from sampan.utils.download import fetch, file_name, is_intact, md5file

__all__ = ["DATA_HOME", "download", "md5file"]

DATA_HOME = os.path.expanduser("~/.cache/paddle/dataset")


def download(url: str, module_name: str, md5sum: str | None, save_name: str | None = None) -> str:
    """The path of a file in the folder `module_name` of the cache, downloaded if need be."""
    name = os.path.join(module_name, save_name or file_name(url))
    if os.path.isabs(name) or ".." in name.split(os.sep):
        raise ValueError(f"download: {name!r} lies outside the cache")
    return fetch(url, os.path.join(DATA_HOME, name), md5sum)


class Published(NamedTuple):
    """A file of a dataset, and its folder in the cache."""

    folder: str
    url: str
    md5: str

    def locate(self, given: PathLike | None, argument: str, may_download: bool) -> str:
        """The user's file if they gave one as `argument`, or else the cached one."""
        if given:
            if not os.path.exists(path := os.path.expanduser(given)):
                raise FileNotFoundError(errno.ENOENT, f"{argument} does not exist", path)
            return path
        if may_download:
            return download(self.url, self.folder, self.md5)
        if not is_intact(path := os.path.join(DATA_HOME, self.folder, file_name(self.url)), self.md5):
            raise ValueError(f"{argument} is not given, download is off, and {path} is absent or damaged")
        return path


def choose(owner: object, argument: str, word: str, choices: Collection[str]) -> str:
    """`word` in lower case, which must be one of `choices`."""
    if not isinstance(word, str) or word.lower() not in choices:
        raise ValueError(f"{type(owner).__name__}: {argument} is {word!r}; it must be one of {', '.join(choices)}")
    return word.lower()


def named_members(archive: PathLike, *names: str) -> list[bytes]:
    """The contents of the files whose paths in the archive end in these names."""
    found = read_members(archive, "|".join(map(re.escape, names)))
    if absent := [name for name in names if name not in found]:
        raise ValueError(f"{archive} holds no {absent[0]}")
    return [found[name] for name in names]


@contextlib.contextmanager
def parsing(data: bytes, name: str, layout: str, encoding: str = "utf-8-sig") -> Iterator[Iterator[str]]:
    """Gives the stripped lines of a text. An error meanwhile comes to name the file, the line and its `layout`."""
    if not data.removeprefix(codecs.BOM_UTF8).strip():
        raise ValueError(f"{name} is empty")
    number, line = 0, ""

    def lines() -> Iterator[str]:
        nonlocal number, line
        for number, line in enumerate(io.TextIOWrapper(io.BytesIO(data), encoding), 1):  # noqa: B007
            yield line.strip()

    try:
        yield lines()
    except UnicodeDecodeError as error:
        raise ValueError(f"{name} is not UTF-8 text ({error.reason})") from error
    except (ValueError, LookupError) as error:
        raise ValueError(f"{name}, line {number}: expected {layout}, got {line.strip()[:80]!r} ({error})") from error
