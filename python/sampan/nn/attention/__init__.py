"""Choosing an attention back end."""

from sampan.nn.attention.sdpa import SDPBackend, sdpa_kernel

__all__ = ["SDPBackend", "sdpa_kernel"]
