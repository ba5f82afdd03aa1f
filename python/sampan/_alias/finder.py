"""Gives each `paddle.x` the module object of `sampan.x`, so that nothing is imported twice."""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import Any

__all__ = ["install"]


def _mirror_loaded_modules() -> None:
    # Importing a submodule binds it in its parent, which would hide a function of the same name, such as
    # nn.functional.softmax. Python skips that step for a name that is in sys.modules already.
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "sampan":
            sys.modules["paddle" + name.removeprefix("sampan")] = module


class _Loader:
    def __init__(self, real: ModuleSpec) -> None:
        self._real: Any = real

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        importlib.import_module(self._real.name)
        _mirror_loaded_modules()

    def get_code(self, name: str) -> CodeType:
        """For `python -m paddle.x`."""
        return self._real.loader.get_code(self._real.name)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith("paddle."):
            return None
        real = importlib.util.find_spec("sampan" + name.removeprefix("paddle"))
        if real is None:
            return None
        loader: Any = _Loader(real)
        spec = ModuleSpec(name, loader, origin=real.origin)
        spec.submodule_search_locations = real.submodule_search_locations
        return spec


def install() -> None:
    sys.meta_path.insert(0, _Finder())
    _mirror_loaded_modules()
