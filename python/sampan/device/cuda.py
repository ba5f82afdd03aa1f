"""What programs ask about NVIDIA GPUs before they choose a device."""

from sampan import _C

__all__ = ["device_count"]


def device_count() -> int:
    """How many NVIDIA GPUs can be used."""
    return sum(name.startswith("gpu") for name in _C.device_names())
