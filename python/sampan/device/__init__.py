"""Choosing a device, and asking which ones there are."""

from __future__ import annotations

from sampan import _C
from sampan.device import cuda
from sampan.framework.places import CPU, Place, PlaceLike, XPUPlace, to_place

__all__ = [
    "Device",
    "XPUPlace",
    "get_all_custom_device_type",
    "get_all_device_type",
    "get_available_custom_device",
    "get_available_device",
    "get_cudnn_version",
    "get_device",
    "is_compiled_with_cinn",
    "is_compiled_with_cuda",
    "is_compiled_with_custom_device",
    "is_compiled_with_distribute",
    "is_compiled_with_ipu",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
    "set_device",
    "synchronize",
]

_current: Place = CPU


class Device(str):
    """The name of a device, such as "cpu" or "gpu:0", with its two parts as attributes."""

    @property
    def type(self) -> str:
        return self.partition(":")[0]

    @property
    def index(self) -> int | None:  # type: ignore[override]
        number = self.partition(":")[2]
        return int(number) if number else None


def set_device(device: PlaceLike) -> Place:
    """Choose where new tensors are made. A device that is absent is an error."""
    global _current
    _current = to_place(device)
    return _current


def get_device(input: _C.Tensor | None = None) -> str | int:
    """The name of the device where new tensors are made or, given a tensor, its device's index (-1 for the CPU)."""
    return _current._name() if input is None else input.get_device()


def synchronize(device: PlaceLike | None = None) -> None:
    """Wait for a device's queued work. The CPU queues none."""
    to_place(device)


def get_available_device() -> list[str]:
    """The names of the accelerators that can be used."""
    return [name for name in _C.device_names() if name != "cpu"]


def get_available_custom_device() -> list[str]:
    """The names of the accelerators that plug-ins provide."""
    return [name for name in get_available_device() if to_place(name).is_custom_place()]


def get_all_device_type() -> list[str]:
    """The kinds of accelerator that can be used."""
    return sorted({Device(name).type for name in get_available_device()})


def get_all_custom_device_type() -> list[str]:
    """The kinds of accelerator that plug-ins provide."""
    return sorted({Device(name).type for name in get_available_custom_device()})


def is_compiled_with_cuda() -> bool:
    """Whether NVIDIA GPUs can be used."""
    return "gpu" in get_all_device_type()


def is_compiled_with_xpu() -> bool:
    """Whether Kunlun XPUs can be used."""
    return "xpu" in get_all_device_type()


def is_compiled_with_ipu() -> bool:
    """Whether Graphcore IPUs can be used."""
    return "ipu" in get_all_device_type()


def is_compiled_with_custom_device(device_type: str) -> bool:
    """Whether a plug-in provides this kind of device."""
    return device_type in get_all_custom_device_type()


def is_compiled_with_rocm() -> bool:
    """False: there is no ROCm back end."""
    return False


def is_compiled_with_cinn() -> bool:
    """False: CINN is Paddle's compiler, and no part of this one."""
    return False


def is_compiled_with_distribute() -> bool:
    """False: there are no collectives."""
    return False


def get_cudnn_version() -> None:
    """None: cuDNN is not used."""
