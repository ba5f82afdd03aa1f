"""Finding a dataset's files: where the user says, in the cache, or by downloading them."""

from __future__ import annotations

import errno
import os
from collections.abc import Collection
from typing import NamedTuple

from sampan.utils.archive import PathLike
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
