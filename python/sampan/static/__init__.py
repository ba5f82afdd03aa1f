"""Descriptions of a model's inputs."""

from sampan._C import Tensor
from sampan.static.input import InputSpec

__all__ = ["InputSpec", "Variable"]


class _TensorCheck(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_TensorCheck):
    """As in Paddle, every tensor passes `isinstance(x, Variable)`, whether or not it is being captured."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("Variable: it is a name for isinstance; make tensors with to_tensor")
