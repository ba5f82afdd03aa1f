"""How a parameter is to be named, initialised and trained."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from sampan.regularizer import WeightDecayRegularizer

__all__ = ["ParamAttr"]


class ParamAttr:
    """Options for a parameter that a layer creates. `learning_rate` multiplies the optimizer's."""

    def __init__(
        self,
        name: str | None = None,
        initializer: Callable[..., Any] | None = None,
        learning_rate: float = 1.0,
        regularizer: WeightDecayRegularizer | None = None,
        trainable: bool = True,
        do_model_average: bool = True,
        need_clip: bool = True,
    ) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"ParamAttr: name must be a string, not {type(name).__name__}")
        if name == "":
            raise ValueError("ParamAttr: name must not be empty")
        if initializer is not None and (isinstance(initializer, type) or not callable(initializer)):
            raise TypeError(f"ParamAttr: initializer must be an instance such as Constant(0), not {initializer!r}")
        if regularizer is not None and not isinstance(regularizer, WeightDecayRegularizer):
            raise TypeError(f"ParamAttr: regularizer must be an instance such as L2Decay(1e-4), not {regularizer!r}")
        self.name = name
        self.initializer = initializer
        self.learning_rate = learning_rate
        self.regularizer = regularizer
        self.trainable = trainable
        self.do_model_average = do_model_average
        self.need_clip = need_clip

    @staticmethod
    def _to_attr(arg: ParamAttrLike) -> ParamAttr | Literal[False]:
        """Expands the short forms that layers accept. False stands for "no parameter"."""
        if arg is None or arg is True:
            return ParamAttr()
        if arg is False or isinstance(arg, ParamAttr):
            return arg
        if isinstance(arg, str):
            return ParamAttr(name=arg)
        if isinstance(arg, WeightDecayRegularizer):
            return ParamAttr(regularizer=arg)
        if callable(arg):
            return ParamAttr(initializer=arg)
        raise TypeError(f"ParamAttr: expected a ParamAttr, name, initializer, regularizer or bool, not {arg!r}")


ParamAttrLike = ParamAttr | str | bool | Callable[..., Any] | None
