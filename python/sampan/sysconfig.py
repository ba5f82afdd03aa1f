"""Where an installed sampan keeps its headers and libraries."""

import os

__all__ = ["get_include", "get_lib"]


def get_include() -> str:
    """The folder of the C++ headers."""
    return os.path.join(os.path.dirname(__file__), "include")


def get_lib() -> str:
    """The folder of `libsampan`."""
    return os.path.join(os.path.dirname(__file__), "lib")
