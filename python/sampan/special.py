"""Functions under the names that PyTorch's `special` gives them."""

from sampan.tensor import expm1, logsumexp, softmax

__all__ = ["expm1", "logsumexp", "softmax"]
