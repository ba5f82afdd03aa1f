"""Paddle's tuning switches. They are hints: kernels and layouts are always picked from the shapes."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

__all__ = ["set_config"]

_OPTIONS = {
    "kernel": {"enable", "tuning_range"},
    "layout": {"enable"},
    "dataloader": {"enable", "tuning_steps"},
}


def set_config(config: dict[str, Any] | str | os.PathLike[str] | None = None) -> None:
    """Checks a configuration, or a JSON file that holds one. No option changes a result, or anything else."""
    if isinstance(config, str | os.PathLike):
        try:
            config = json.loads(Path(config).read_bytes())
        except ValueError as error:
            raise ValueError(f"autotune.set_config: {config} is not JSON: {error}") from None
    if not isinstance(config, dict | None):
        raise TypeError(f"autotune.set_config: expected a dict or a path, got {type(config).__name__}")
    for section, options in (config or {}).items():
        if section not in _OPTIONS or not isinstance(options, dict) or options.keys() - _OPTIONS[section]:
            raise ValueError(f"autotune.set_config: cannot take {section}: {options}; the options are {_OPTIONS}")
