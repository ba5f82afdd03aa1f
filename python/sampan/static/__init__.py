"""Static mode, in which ops are recorded into programs that an executor runs."""

from sampan._C import Tensor
from sampan.static import nn, recording
from sampan.static.executor import Executor
from sampan.static.input import InputSpec
from sampan.static.program import (
    Program,
    data,
    default_main_program,
    default_startup_program,
    global_scope,
    program_guard,
)

__all__ = [
    "Executor",
    "InputSpec",
    "Program",
    "Variable",
    "data",
    "default_main_program",
    "default_startup_program",
    "global_scope",
    "program_guard",
]


class _TensorCheck(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_TensorCheck):
    """As in Paddle, every tensor passes `isinstance(x, Variable)`, whether or not it is being captured."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("Variable: it is a name for isinstance; make tensors with to_tensor")
