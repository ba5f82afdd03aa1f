"""Choosing each op's precision. `apply` does the casts: see NOTE [Op modes]."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from sampan import _C
from sampan.amp.amp_lists import FP16_BLACK_LIST, NARROWED_INPUTS, black_list, our_ops, white_list
from sampan.framework.dtypes import DTypeLike, dtype_name
from sampan.framework.places import PlaceLike


class Settings(NamedTuple):
    """The arguments of an `auto_cast`, checked."""

    enable: bool
    custom_white_list: frozenset[str]
    custom_black_list: frozenset[str]
    level: str
    dtype: str
    use_promote: bool


class _Thread(threading.local):
    settings: Settings | None = None


_thread = _Thread()


def half_dtype(op: str, dtype: DTypeLike) -> str:
    name = dtype.lower() if isinstance(dtype, str) else dtype_name(dtype)
    if name not in ("float16", "bfloat16"):
        raise ValueError(f"{op}: dtype is {name!r}; it must be 'float16' or 'bfloat16'")
    return name


def _names(argument: str, names: Iterable[str] | None) -> frozenset[str]:
    if isinstance(names, str) or not all(isinstance(name, str) for name in names or ()):
        raise TypeError(f"auto_cast: {argument} must be a list of op names, not {names!r}")
    return frozenset(names or ())


@functools.lru_cache(maxsize=32)
def _dtypes(settings: Settings) -> tuple[dict[str, str | None], str | None]:
    """The dtype of each listed op, and that of other elementwise ops if they are cast."""
    _, custom_white, custom_black, level, half, use_promote = settings
    others = "float32" if level == "OD" else half if level == "O2" and not use_promote else None
    # Later lists win.
    lists = [
        (FP16_BLACK_LIST if others else set(), others),
        (white_list()[half][level], half),
        (black_list()[half][level], "float32"),
        (custom_white, half),
        (custom_black, "float32"),
    ]
    return {op: dtype for names, dtype in lists for op in our_ops(names)}, others


@functools.lru_cache(maxsize=32)
def _policy(settings: Settings) -> Any:
    dtypes, others = _dtypes(settings)
    rules = [(op, dtype, None if dtype == "float32" else NARROWED_INPUTS.get(op)) for op, dtype in dtypes.items()]
    return _C.make_autocast(rules, others)


def current_settings() -> Settings | None:
    """The settings by which this thread's ops are being cast, if they are."""
    return _thread.settings if _C.is_autocasting() else None


def widens(op: str, x: Any) -> bool:
    settings = current_settings()
    is_half = isinstance(x, _C.Tensor) and dtype_name(x.dtype) in ("float16", "bfloat16")
    return is_half and settings is not None and _dtypes(settings)[0].get(op) == "float32"


@contextlib.contextmanager
def casting(settings: Settings | None) -> Iterator[None]:
    policy = None if settings is None else _policy(settings)
    earlier_settings, earlier_policy = _thread.settings, _C.exchange_autocast(policy)
    _thread.settings = settings
    try:
        yield
    finally:
        _thread.settings = earlier_settings
        _C.exchange_autocast(earlier_policy)


def auto_cast(
    enable: bool = True,
    custom_white_list: Iterable[str] | None = None,
    custom_black_list: Iterable[str] | None = None,
    level: str = "O1",
    dtype: DTypeLike = "float16",
    use_promote: bool = True,
) -> contextlib.AbstractContextManager[None]:
    """Within it, this thread's white-listed ops run in `dtype` and its black-listed ones in float32. Also a decorator.

    O2 has a shorter black list than O1. Other ops take the widest dtype of their inputs, except that they take float32
    under OD, and `dtype` under O2 without `use_promote`.
    """
    level = str(level).upper()
    if level not in ("O0", "OD", "O1", "O2"):
        raise ValueError(f"auto_cast: level is {level!r}; it must be 'O0', 'OD', 'O1' or 'O2'")
    white, black = _names("custom_white_list", custom_white_list), _names("custom_black_list", custom_black_list)
    if white & black:
        raise ValueError(f"auto_cast: {sorted(white & black)} are in both custom_white_list and custom_black_list")
    if not enable or level == "O0":
        return casting(None)
    return casting(Settings(True, white, black, level, half_dtype("auto_cast", dtype), bool(use_promote)))


amp_guard = auto_cast


def autocast(
    device_type: str | None, dtype: DTypeLike = "float16", enabled: bool = True, cache_enabled: bool = True
) -> contextlib.AbstractContextManager[None]:
    """`auto_cast` at level O1, on whichever device the tensors are."""
    return auto_cast(enabled, dtype=dtype)


def amp_state() -> dict[str, Any] | None:
    """The arguments of the `auto_cast` in force, or None."""
    settings = current_settings()
    return None if settings is None else settings._asdict()


def is_autocast_enabled(device_type: PlaceLike | None = None) -> bool:
    """Whether this thread's ops are being cast."""
    return _C.is_autocasting()


def get_autocast_dtype(device_type: PlaceLike | None = None) -> str:
    """The half-precision dtype of the `auto_cast` in force, or else the default one."""
    settings = current_settings()
    return "float16" if settings is None else settings.dtype
