"""The one downloader. A file in the cache is whole: it gets its name only once its length and checksum are right."""

from __future__ import annotations

import hashlib
import http.client
import os
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterable, Iterator

from sampan.framework.atomic_file import replacing
from sampan.utils.archive import PathLike, extract, is_archive

__all__ = ["get_weights_path_from_url"]

WEIGHTS_HOME = os.path.expanduser("~/.cache/paddle/hapi/weights")
DOWNLOAD_RETRY_LIMIT = 3
RETRY_PAUSE_SECONDS = 1.0
SILENCE_LIMIT_SECONDS = 60.0

_decompress = extract


class _Failure(Exception):
    def __init__(self, cause: object, may_pass: bool = True) -> None:
        super().__init__(cause)
        self.may_pass = may_pass


class _ProgressBar:
    """Redraws one line on a terminal. A log gets the last state only."""

    def __init__(self, total: int | None) -> None:
        self._total, self._done, self._drawn = total, 0, 0.0

    def _line(self) -> str:
        if not self._total:
            return f"{self._done / 1e6:.1f} MB"
        share = self._done / self._total
        return f"{share:4.0%} [{'#' * int(30 * share):.<30}] {self._done / 1e6:.1f} of {self._total / 1e6:.1f} MB"

    def advance(self, count: int) -> None:
        self._done += count
        if sys.stderr.isatty() and time.monotonic() - self._drawn > 0.1:
            self._drawn = time.monotonic()
            print(self._line(), end="\r", file=sys.stderr, flush=True)

    def close(self) -> None:
        print(self._line(), file=sys.stderr)


def is_url(path: str) -> bool:
    """Whether `path` is an HTTP or HTTPS address."""
    return path.startswith(("http://", "https://"))


def file_name(url: str) -> str:
    """The last part of the address's path, which is the file's name in a cache."""
    name = urllib.parse.urlsplit(url).path.rpartition("/")[2]
    if name in ("", ".", ".."):
        raise ValueError(f"download: {url} does not end in a file name")
    return name


def md5file(fname: PathLike) -> str:
    """The MD5 digest of a file, in hexadecimal."""
    with open(fname, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def is_intact(path: PathLike, md5sum: str | None) -> bool:
    """Whether the file exists, with this digest if one is given."""
    return os.path.isfile(path) and (md5sum is None or md5file(path) == md5sum.lower())


def _blocks(url: str) -> Iterator[bytes]:
    address = urllib.parse.quote(url, safe="%/:=&?~#+!$,;'@()*[]")
    request = urllib.request.Request(address, headers={"User-Agent": "sampan"})
    try:
        with urllib.request.urlopen(request, timeout=SILENCE_LIMIT_SECONDS) as response:
            if response.status != 200:
                raise _Failure(f"the server answered {response.status} {response.reason}", may_pass=False)
            bar = _ProgressBar(response.length)
            while block := response.read(1 << 16):
                bar.advance(len(block))
                yield block
            bar.close()
            if response.length:
                raise _Failure(f"the connection closed {response.length} bytes before the end")
    except urllib.error.HTTPError as error:
        error.close()
        may_pass = error.code >= 500 or error.code in (408, 429)
        raise _Failure(f"the server answered {error.code} {error.reason}", may_pass) from error
    except (OSError, http.client.HTTPException) as error:
        raise _Failure(getattr(error, "reason", error)) from error


def _download_once(url: str, path: PathLike, md5sum: str | None) -> None:
    digest = hashlib.md5(usedforsecurity=False)
    with replacing(path) as file:
        for block in _blocks(url):
            digest.update(block)
            file.write(block)
        if md5sum is not None and digest.hexdigest() != md5sum.lower():
            raise _Failure(f"its MD5 is {digest.hexdigest()}, not {md5sum}")


def fetch(url: str, path: PathLike, md5sum: str | None = None, reuse: bool = True) -> str:
    """Downloads `url` to `path`, unless `reuse` allows an intact file there to stay. Returns the path."""
    if not isinstance(url, str) or not is_url(url):
        raise ValueError(f"download: {url!r} is not an address that starts with http:// or https://")
    if reuse and is_intact(path, md5sum):
        return os.fspath(path)
    print(f"Downloading {url} to {path}", file=sys.stderr)
    attempt = 1
    while True:
        try:
            _download_once(url, path, md5sum)
            return os.fspath(path)
        except _Failure as failure:
            if not failure.may_pass or attempt >= DOWNLOAD_RETRY_LIMIT:
                raise RuntimeError(f"download: {url} failed: {failure}. A copy saved as {path} will do") from failure
        attempt += 1
        time.sleep(RETRY_PAUSE_SECONDS)


def get_path_from_url(
    url: str,
    root_dir: PathLike,
    md5sum: str | None = None,
    check_exist: bool = True,
    decompress: bool = True,
    method: str = "get",
) -> str:
    """The path of the file in `root_dir`, downloaded if need be. With `decompress`, that of an archive's contents."""
    if method != "get":
        raise ValueError(f"get_path_from_url: method is {method!r}; the only one is 'get'")
    path = fetch(url, os.path.join(root_dir, file_name(url)), md5sum, reuse=check_exist)
    return extract(path) if decompress and is_archive(path) else path


def get_weights_path_from_url(url: str, md5sum: str | None = None) -> str:
    """The path of a weights file in `WEIGHTS_HOME`, downloaded if need be."""
    return get_path_from_url(url, WEIGHTS_HOME, md5sum)


def _get_unique_endpoints(trainer_endpoints: Iterable[str]) -> set[str]:
    """The first "host:port" of each host. Toolkits use it to download once on each machine."""
    return set({endpoint.partition(":")[0]: endpoint for endpoint in sorted(trainer_endpoints, reverse=True)}.values())
