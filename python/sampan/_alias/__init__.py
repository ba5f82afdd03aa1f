"""Makes `import paddle` give sampan.

The folder `path` holds a small `paddle` package and a `paddlepaddle` distribution. The alias is on wherever that folder
comes before site-packages on Python's search path, so it costs nothing until a program imports Paddle.
The distribution is an .egg-info file, as a .dist-info folder would be left out of the wheel.
"""

import os
import sysconfig
from pathlib import Path

__all__ = ["aliased_environment", "is_on", "switch_file", "turn_off", "turn_on"]

_FOLDER = str(Path(__file__).resolve().with_name("path"))


def aliased_environment() -> dict[str, str]:
    """This process's variables, with the alias on for every Python that inherits them."""
    search_path = os.pathsep.join(filter(None, [_FOLDER, os.environ.get("PYTHONPATH")]))
    return {**os.environ, "PYTHONPATH": search_path}


def switch_file() -> Path:
    """The file that Python reads at start-up while the alias is on for the whole environment."""
    return Path(sysconfig.get_path("purelib"), "sampan-alias.pth")


def turn_on() -> None:
    # A plain path in a .pth file would come after site-packages, and lose to an installed Paddle.
    switch_file().write_text(f"import sys; {_FOLDER!a} in sys.path or sys.path.insert(0, {_FOLDER!a})\n")


def turn_off() -> None:
    switch_file().unlink(missing_ok=True)


def is_on() -> bool:
    return switch_file().exists()
