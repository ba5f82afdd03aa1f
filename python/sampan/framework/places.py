"""Where a tensor's memory lives."""

from __future__ import annotations

import re
from typing import TypeAlias

from sampan import _C


class Place:
    """A kind of device and an index. Making one for a device that is absent is an error."""

    def __init__(self, kind: str = "cpu", index: int = 0) -> None:
        present = _C.device_names()
        self._kind, self._index = kind, index
        if kind not in present and self._name() not in present:
            raise ValueError(f"device: '{self._name()}' is not available; the devices here are {', '.join(present)}")

    def _name(self) -> str:
        return "cpu" if self._kind == "cpu" else f"{self._kind}:{self._index}"

    def __repr__(self) -> str:
        return f"Place({self._name()})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and self._name() == other._name()

    def __hash__(self) -> int:
        return hash(self._name())

    _equals = __eq__

    def is_cpu_place(self) -> bool:
        return self._kind == "cpu"

    def is_gpu_place(self) -> bool:
        return self._kind == "gpu"

    def is_xpu_place(self) -> bool:
        return self._kind == "xpu"

    def is_cuda_pinned_place(self) -> bool:
        return self._kind == "gpu_pinned"

    def is_custom_place(self) -> bool:
        return self._kind not in ("cpu", "gpu", "xpu", "gpu_pinned", "xpu_pinned")

    def get_device_id(self) -> int:
        return self._index

    gpu_device_id = xpu_device_id = custom_device_id = get_device_id


class CPUPlace(Place):
    """The host's memory."""

    def __init__(self) -> None:
        super().__init__("cpu")


class CUDAPlace(Place):
    """The memory of an NVIDIA GPU."""

    def __init__(self, id: int) -> None:
        super().__init__("gpu", id)


class CUDAPinnedPlace(Place):
    """Host memory that is locked for copies to and from a GPU."""

    def __init__(self) -> None:
        super().__init__("gpu_pinned")


class XPUPlace(Place):
    """The memory of a Kunlun XPU."""

    def __init__(self, id: int) -> None:
        super().__init__("xpu", id)


class XPUPinnedPlace(Place):
    """Host memory that is locked for copies to and from an XPU."""

    def __init__(self) -> None:
        super().__init__("xpu_pinned")


class CustomPlace(Place):
    """The memory of a device that a plug-in provides."""

    def __init__(self, device_type: str, device_id: int = 0) -> None:
        super().__init__(device_type, device_id)


PlaceLike: TypeAlias = Place | str | int
CPU = CPUPlace()


def to_place(place: PlaceLike | None) -> Place:
    """The place that a name such as "cpu" or "gpu:0", or a GPU's index, stands for."""
    if place is None or place == "cpu":
        return CPU
    if isinstance(place, Place):
        return place
    if isinstance(place, int):
        return CUDAPlace(place)
    if not isinstance(place, str):
        raise TypeError(f"device: expected a place or its name, got {type(place).__name__}")
    match = re.fullmatch(r"(\w+)(?::(\d+))?", place.lower())
    if match is None:
        raise ValueError(f"device: {place!r} is not a name like 'cpu' or 'gpu:0'")
    kind = "gpu" if match[1] == "cuda" else match[1]
    return CPU if kind == "cpu" else Place(kind, int(match[2] or 0))
