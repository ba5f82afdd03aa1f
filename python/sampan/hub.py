"""Models from a repository that lists them in a `hubconf.py`. Loading a repository runs its code."""

from __future__ import annotations

import builtins
import contextlib
import importlib.util
import os
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import sampan
from sampan.utils import archive, download

__all__ = ["help", "list", "load", "load_state_dict_from_url"]

HUB_DIR = os.path.expanduser("~/.cache/paddle/hub")

# The address of a branch's archive, and the default branch.
_SOURCES = {
    "github": ("https://github.com/{}/{}/archive/{}.zip", "main"),
    "gitee": ("https://gitee.com/{}/{}/repository/archive/{}.zip", "master"),
}


def _checkout(repository: str, source: str, force_reload: bool) -> str:
    address, default_branch = _SOURCES[source]
    match = re.fullmatch(r"([\w.-]+)/([\w.-]+)(?::([\w./+@-]+))?", repository)
    if not match or ".." in repository:
        raise ValueError(f"hub: {repository!r} is not of the form owner/name[:branch]; a folder needs source='local'")
    owner, name, branch = match.groups(default_branch)
    folder = os.path.join(HUB_DIR, f"{owner}_{name}_{branch.replace('/', '_')}")
    if os.path.isdir(folder) and not force_reload:
        print(f"Using the copy in {folder}", file=sys.stderr)
        return folder
    os.makedirs(HUB_DIR, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".fetching.", dir=HUB_DIR) as scratch:
        fresh = archive.extract(download.fetch(address.format(owner, name, branch), f"{scratch}/repository.zip"))
        if os.path.isdir(folder):
            shutil.move(folder, os.path.join(scratch, ".replaced"))
        os.replace(fresh, folder)
    return folder


@contextlib.contextmanager
def _hubconf(repo_dir: archive.PathLike, source: str, force_reload: bool) -> Iterator[ModuleType]:
    """The repository's `hubconf`. Its other modules can be imported for as long as the block lasts."""
    if source != "local" and source not in _SOURCES:
        raise ValueError(f"hub: source is {source!r}; it must be github, gitee or local")
    folder = os.fspath(repo_dir)
    folder = os.path.expanduser(folder) if source == "local" else _checkout(folder, source, force_reload)
    path = os.path.join(folder, "hubconf.py")
    if not os.path.isfile(path):
        raise RuntimeError(f"hub: there is no {path}")
    spec: Any = importlib.util.spec_from_file_location("hubconf", path)
    module = sys.modules["hubconf"] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, folder)
    try:
        try:
            spec.loader.exec_module(module)
        except ImportError as error:
            raise RuntimeError(f"hub: {path} failed to import: {error}") from error
        yield module
    finally:
        sys.path.remove(folder)
        sys.modules.pop("hubconf", None)


def _entry(module: ModuleType, model: str) -> Callable[..., Any]:
    if not isinstance(model, str):
        raise ValueError(f"hub: model must be a name, not {type(model).__name__}")
    if not callable(entry := getattr(module, model, None)):
        raise RuntimeError(f"hub: {module.__file__} has no function {model!r}")
    return entry


def _is_installed(package: str) -> bool:
    try:
        importlib.import_module(package)
    except ImportError:
        return False
    return True


def list(repo_dir: archive.PathLike, source: str = "github", force_reload: bool = False) -> builtins.list[str]:
    """The names of the models of a repository: "owner/name[:branch]", or a folder with `source="local"`."""
    with _hubconf(repo_dir, source, force_reload) as module:
        return [name for name in dir(module) if not name.startswith("_") and callable(getattr(module, name))]


def help(repo_dir: archive.PathLike, model: str, source: str = "github", force_reload: bool = False) -> str | None:
    """The docstring of one of a repository's models."""
    with _hubconf(repo_dir, source, force_reload) as module:
        return _entry(module, model).__doc__


def load(
    repo_dir: archive.PathLike, model: str, source: str = "github", force_reload: bool = False, **kwargs: Any
) -> Any:
    """Builds one of a repository's models, passing it `kwargs`."""
    with _hubconf(repo_dir, source, force_reload) as module:
        if missing := [name for name in getattr(module, "dependencies", None) or () if not _is_installed(name)]:
            raise RuntimeError(f"hub: {repo_dir} needs packages that are not installed: {', '.join(missing)}")
        return _entry(module, model)(**kwargs)


def load_state_dict_from_url(
    url: str,
    model_dir: archive.PathLike | None = None,
    check_hash: bool | str = False,
    file_name: str | None = None,
    map_location: str | None = None,
) -> Any:
    """Loads a checkpoint, or a zip archive of one, downloading it to `model_dir` if need be.

    `check_hash` is the file's MD5 digest. `map_location` is a device, or "numpy" for arrays.
    """
    if check_hash and not isinstance(check_hash, str):
        raise ValueError("load_state_dict_from_url: check_hash must be the MD5 digest to check against, or False")
    if model_dir is None:
        cache = os.environ.get("PADDLE_HOME") or os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "paddle")
        model_dir = os.path.join(os.path.expanduser(cache), "hub", "checkpoints")
    path = os.path.join(model_dir, file_name or download.file_name(url))
    path = download.fetch(url, path, check_hash if isinstance(check_hash, str) and check_hash else None)
    if zipfile.is_zipfile(path):
        with archive.reading(path), zipfile.ZipFile(path) as package:
            holds_one_file = len(package.namelist()) == 1
        path = archive.extract(path) if holds_one_file else path
    if map_location in ("numpy", "np"):
        return sampan.load(path, return_numpy=True)
    previous = sampan.get_device()
    sampan.set_device(map_location or previous)
    try:
        return sampan.load(path)
    finally:
        sampan.set_device(previous)
