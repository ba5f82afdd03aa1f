"""Parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

import sampan
from sampan import _C
from sampan._C import Tensor

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor], name: str | None = None) -> Tensor:
    """A copy of all the values in turn, as a new leaf that takes gradients."""
    vector = sampan.concat([parameter.detach().flatten() for parameter in parameters])
    vector.stop_gradient = False
    return vector


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor], name: str | None = None) -> None:
    """Overwrites the parameters with the first values of `vec`, in turn."""
    parameters = list(parameters)
    sizes = [int(parameter.size) for parameter in parameters]
    if vec.ndim != 1 or vec.shape[0] < sum(sizes):
        raise ValueError(f"vector_to_parameters: vec is {list(vec.shape)}, but the parameters have {sum(sizes)} values")
    for parameter, values in zip(parameters, sampan.split(vec.detach()[: sum(sizes)], sizes)):
        _C.overwrite(parameter, _C.reshape(values, parameter.shape).astype(parameter.dtype))
