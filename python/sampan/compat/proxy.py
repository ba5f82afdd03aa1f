"""Makes `import torch` give sampan, with the forms of `sampan.compat` in place of Paddle's."""

from __future__ import annotations

import builtins
import contextlib
import dataclasses
import functools
import importlib
import importlib.util
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

Names = str | Iterable[str] | None


@dataclasses.dataclass(frozen=True)
class _Setting:
    """Who gets the proxy: everyone, or else the packages in `scope`."""

    everywhere: bool = False
    scope: frozenset[str] = frozenset()


_setting = _Setting()
_blocked = {"tvm_ffi"}
# The real PyTorch's modules, while the proxies stand in their place.
_hidden: dict[str, ModuleType] = {}


def _is_within(name: str, packages: Iterable[str]) -> bool:
    return any(name == package or name.startswith(f"{package}.") for package in packages)


def _as_set(names: Names) -> frozenset[str]:
    return frozenset([names] if isinstance(names, str) else names or ())


class _Proxy(ModuleType):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        suffix = name.removeprefix("torch")
        self._source = importlib.import_module(f"sampan{suffix}")
        self._forms = sys.modules.get(f"sampan.compat{suffix}")
        self.__path__ = []

    def __getattr__(self, name: str) -> Any:
        if name in getattr(self._forms, "__all__", ()):
            return getattr(self._forms, name)
        if self.__name__ == "torch" and name == "relu":
            return self._source.nn.functional.relu
        value = getattr(self._source, name)
        is_ours = isinstance(value, ModuleType) and value.__name__ == f"{self._source.__name__}.{name}"
        return _proxy(f"{self.__name__}.{name}") if is_ours else value

    def __dir__(self) -> list[str]:
        return dir(self._source)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """For `torch.tensor`, which is a package too."""
        return self._source(*args, **kwargs)  # type: ignore[operator]


_proxy = functools.cache(_Proxy)


class _ProxyLoader:
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _proxy(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """A proxy is whole once it is made."""


class _PinningLoader:
    """Gives a module an `__import__` of its own, so that it always gets the proxy, or always the real PyTorch."""

    def __init__(self, real: Any, proxied: bool) -> None:
        self._real, self._proxied = real, proxied

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def _import(self, name: str, *args: Any, **kwargs: Any) -> Any:
        if not _is_within(name, ["torch"]):
            return builtins.__import__(name, *args, **kwargs)
        with _using(dataclasses.replace(_setting, everywhere=self._proxied)):
            return builtins.__import__(name, *args, **kwargs)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._import}
        self._real.exec_module(module)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if _setting.everywhere and _is_within(name, ["torch"]):
            loader: Any = _ProxyLoader()
            exists = importlib.util.find_spec("sampan" + name.removeprefix("torch"))
            return ModuleSpec(name, loader, is_package=True) if exists else None
        spec = PathFinder.find_spec(name, path) if _is_within(name, _blocked | _setting.scope) else None
        if spec is not None and spec.loader is not None:
            pinning: Any = _PinningLoader(spec.loader, not _is_within(name, _blocked))
            spec.loader = pinning
        return spec


_FINDER = _Finder()


def _change(setting: _Setting) -> None:
    global _setting
    if setting.everywhere != _setting.everywhere:
        leaving = {name: sys.modules.pop(name) for name in list(sys.modules) if _is_within(name, ["torch"])}
        sys.modules.update(_hidden)
        _hidden.clear()
        _hidden.update(leaving if setting.everywhere else {})
    if _FINDER in sys.meta_path:
        sys.meta_path.remove(_FINDER)
    if setting != _Setting():
        sys.meta_path.insert(0, _FINDER)
    _setting = setting


@contextlib.contextmanager
def _using(setting: _Setting) -> Iterator[None]:
    before = _setting
    _change(setting)
    try:
        yield
    finally:
        _change(before)


def _widened(scope: Names, silent: bool) -> _Setting:
    if scope is not None and _setting.everywhere and not silent:
        warnings.warn("enable_compat: the proxy is on everywhere already, so a scope changes nothing", stacklevel=3)
    return _Setting(_setting.everywhere or scope is None, _setting.scope | _as_set(scope))


def extend_torch_proxy_blocked_modules(modules: Iterable[str]) -> None:
    """Give these packages the real PyTorch, if they are yet to be imported."""
    _blocked.update(_as_set(modules))


def enable_torch_proxy(
    *, scope: Names = None, blocked_modules: Names = None, backend: str = "torch", silent: bool = False
) -> None:
    """Make `import torch` give sampan: everywhere but in `blocked_modules`, or only in the packages of `scope`."""
    if backend != "torch":
        raise ValueError(f"enable_compat: backend must be 'torch', got {backend!r}")
    extend_torch_proxy_blocked_modules(_as_set(blocked_modules))
    _change(_widened(scope, silent))


def disable_torch_proxy() -> None:
    """Make `import torch` give the real PyTorch again. What has been imported stays as it is."""
    _change(_Setting())


@contextlib.contextmanager
def use_torch_proxy_guard(*, enable: bool = True, scope: Names = None, silent: bool = False) -> Iterator[None]:
    """Turn the proxy on, or off, within a `with` block or a decorated function."""
    with _using(_widened(scope, silent) if enable else _Setting()):
        yield
