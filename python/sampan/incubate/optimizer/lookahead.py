"""Lookahead (Zhang and others, 2019)."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sampan import _C
from sampan._C import Tensor
from sampan.framework.mode import refuse_static
from sampan.nn.clip import ParamsGrads
from sampan.optimizer.optimizer import Optimizer, state_dtype, stepping


class LookAhead(Optimizer):
    """Every `k` inner steps, slow weights move `alpha` of the way to the parameters, and replace them."""

    def __init__(self, inner_optimizer: Optimizer, alpha: float = 0.5, k: int = 5, name: str | None = None) -> None:
        if not isinstance(inner_optimizer, Optimizer):
            raise TypeError(f"LookAhead: inner_optimizer must be an Optimizer, not {type(inner_optimizer).__name__}")
        if not 0 <= alpha <= 1 or not isinstance(k, int) or k < 1:
            raise ValueError(f"LookAhead: alpha ({alpha}) must lie in [0, 1], and k ({k}) be a positive integer")
        params = {id(param): param for group in inner_optimizer._as_groups() for param in group["params"]}
        super().__init__(alpha, params.values(), name=name)
        self.inner_optimizer, self.alpha, self.k, self.type = inner_optimizer, alpha, k, "lookahead"
        self._steps = 0

    @stepping()
    def _look_back(self) -> None:
        self._steps += 1
        inner = self.inner_optimizer
        for param in self._parameter_list:
            if param.stop_gradient:
                continue
            fast = inner._master_weights.get(inner._state_name(param), param).detach()
            slow = self._accumulators["slow"].get(self._state_name(param))
            if slow is None:
                _C.overwrite(self._add_accumulator("slow", param, state_dtype(param)), fast)
            elif self._steps % self.k == 0:
                _C.overwrite(slow, slow + (fast - slow) * self.alpha)
                _C.overwrite(fast, slow)
                _C.overwrite(param, slow)

    def step(self) -> None:
        """Take one inner step, and look back if it is the `k`th."""
        self.inner_optimizer.step()
        self._look_back()

    def minimize(
        self,
        loss: Tensor,
        startup_program: None = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Any] | None = None,
    ) -> tuple[list[Any], ParamsGrads]:
        """`step`, through the inner optimizer's `minimize`."""
        refuse_static("LookAhead.minimize")
        result = self.inner_optimizer.minimize(loss, startup_program, parameters, no_grad_set)
        self._look_back()
        return result
