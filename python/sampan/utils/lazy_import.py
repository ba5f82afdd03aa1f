"""Imports of optional packages."""

import importlib
from types import ModuleType

__all__ = ["try_import"]

_DISTRIBUTIONS = {"cv2": "opencv-python", "PIL": "pillow", "sklearn": "scikit-learn", "yaml": "pyyaml"}


def try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    """Imports a module, or raises an ImportError with `err_msg` or advice on how to install it."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        package = module_name.partition(".")[0]
        advice = f"cannot import {module_name} ({error}); try `pip install {_DISTRIBUTIONS.get(package, package)}`"
        raise ImportError(err_msg or advice, name=module_name) from error
