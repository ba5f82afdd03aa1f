"""One step of a recurrent network."""

from __future__ import annotations

import itertools
import math
from typing import Any

import sampan
from sampan import _C
from sampan._C import Tensor
from sampan.base.param_attr import ParamAttrLike
from sampan.nn import functional as F
from sampan.nn.initializer import Constant, Uniform
from sampan.nn.layer.layers import Layer
from sampan.utils.layers_utils import flatten

__all__ = ["GRUCell", "LSTMCell", "RNNCellBase", "SimpleRNNCell"]


class RNNCellBase(Layer):
    """The base of cells, whose `forward(inputs, states)` returns the step's outputs and the next states."""

    def get_initial_states(
        self, batch_ref: Any, shape: Any = None, dtype: Any = None, init_value: float = 0.0, batch_dim_idx: int = 0
    ) -> Any:
        """Constant states for the batch of `batch_ref`, nested as `shape` is, which is `state_shape` by default."""
        batch = flatten(batch_ref)[0].shape[batch_dim_idx]
        if dtype is None:
            try:
                dtype = self.state_dtype
            except NotImplementedError:
                dtype = sampan.get_default_dtype()
        kinds = itertools.cycle(flatten(dtype))

        def fill(shapes: Any) -> Any:
            if isinstance(shapes, dict):
                return {key: fill(shapes[key]) for key in sorted(shapes)}
            if any(isinstance(item, list | tuple | dict) for item in shapes):
                return getattr(type(shapes), "_make", type(shapes))([fill(item) for item in shapes])
            sizes = shapes[1:] if shapes and shapes[0] == -1 else shapes
            return sampan.full([batch, *sizes], init_value, next(kinds))

        return fill(self.state_shape if shape is None else shape)

    @property
    def state_shape(self) -> Any:
        """The shape of each state, without the batch."""
        raise NotImplementedError(f"{type(self).__name__} does not define state_shape")

    @property
    def state_dtype(self) -> Any:
        """One dtype for all states, or one for each."""
        raise NotImplementedError(f"{type(self).__name__} does not define state_dtype")


class _GatedCell(RNNCellBase):
    def __init__(
        self, gates: int, input_size: int, hidden_size: int, attrs: tuple[ParamAttrLike, ...], proj_size: int = 0
    ) -> None:
        super().__init__()
        if hidden_size <= 0:
            raise ValueError(f"{type(self).__name__}: hidden_size is {hidden_size}; it must be positive")
        if not 0 <= proj_size < hidden_size:
            raise ValueError(f"{type(self).__name__}: proj_size is {proj_size}; it must be from 0 to {hidden_size - 1}")
        self.input_size, self.hidden_size = input_size, hidden_size
        width = gates * hidden_size
        self.weight_ih = self._parameter([width, input_size], attrs[0])
        self.weight_hh = self._parameter([width, proj_size or hidden_size], attrs[1])
        self.bias_ih = self._parameter([width], attrs[2])
        self.bias_hh = self._parameter([width], attrs[3])

    def _parameter(self, shape: list[int], attr: ParamAttrLike) -> Any:
        """As in Paddle, False leaves a frozen weight of ones or bias of zeros."""
        is_bias, bound = len(shape) == 1, 1 / math.sqrt(self.hidden_size)
        if attr is not False:
            return self.create_parameter(shape, attr, is_bias=is_bias, default_initializer=Uniform(-bound, bound))
        frozen = self.create_parameter(shape, is_bias=is_bias, default_initializer=Constant(0.0 if is_bias else 1.0))
        frozen.stop_gradient = True
        return frozen

    def _products(self, inputs: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        return (
            _C.matmul(inputs, self.weight_ih, False, True) + self.bias_ih,
            _C.matmul(hidden, self.weight_hh, False, True) + self.bias_hh,
        )

    @property
    def state_shape(self) -> Any:
        return (self.hidden_size,)

    @property
    def state_dtype(self) -> Any:
        return self.weight_hh.dtype

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class SimpleRNNCell(_GatedCell):
    """The tanh or ReLU of a linear map of the inputs plus one of the state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        activation: str = "tanh",
        weight_ih_attr: ParamAttrLike = None,
        weight_hh_attr: ParamAttrLike = None,
        bias_ih_attr: ParamAttrLike = None,
        bias_hh_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        if activation not in ("tanh", "relu"):
            raise ValueError(f"SimpleRNNCell: activation is {activation!r}; it must be 'tanh' or 'relu'")
        super().__init__(1, input_size, hidden_size, (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr))
        self.activation = activation

    def forward(self, inputs: Tensor, states: Tensor | None = None) -> tuple[Tensor, Tensor]:
        given, carried = self._products(inputs, self.get_initial_states(inputs) if states is None else states)
        hidden = (given + carried).tanh() if self.activation == "tanh" else F.relu(given + carried)
        return hidden, hidden

    def extra_repr(self) -> str:
        return super().extra_repr() + (", activation=relu" if self.activation == "relu" else "")


class LSTMCell(_GatedCell):
    """Long short-term memory. Its gates are input, forget, candidate and output, and its states (hidden, cell)."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: ParamAttrLike = None,
        weight_hh_attr: ParamAttrLike = None,
        bias_ih_attr: ParamAttrLike = None,
        bias_hh_attr: ParamAttrLike = None,
        proj_size: int = 0,
        name: str | None = None,
    ) -> None:
        attrs = (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr)
        super().__init__(4, input_size, hidden_size, attrs, proj_size)
        self.proj_size = proj_size
        if proj_size:
            self.weight_ho = self._parameter([hidden_size, proj_size], weight_hh_attr)

    def forward(self, inputs: Tensor, states: Any = None) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        hidden, cell = self.get_initial_states(inputs) if states is None else states
        given, carried = self._products(inputs, hidden)
        write, keep, candidate, show = sampan.split(given + carried, 4, -1)
        cell = keep.sigmoid() * cell + write.sigmoid() * candidate.tanh()
        hidden = show.sigmoid() * cell.tanh()
        if self.proj_size:
            hidden = hidden @ self.weight_ho
        return hidden, (hidden, cell)

    @property
    def state_shape(self) -> Any:
        return (self.proj_size or self.hidden_size,), (self.hidden_size,)


class GRUCell(_GatedCell):
    """A gated recurrent unit. Its gates are reset, update and candidate."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: ParamAttrLike = None,
        weight_hh_attr: ParamAttrLike = None,
        bias_ih_attr: ParamAttrLike = None,
        bias_hh_attr: ParamAttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__(3, input_size, hidden_size, (weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr))

    def forward(self, inputs: Tensor, states: Tensor | None = None) -> tuple[Tensor, Tensor]:
        hidden = self.get_initial_states(inputs) if states is None else states
        given, carried = (sampan.split(part, 3, -1) for part in self._products(inputs, hidden))
        candidate = (given[2] + (given[0] + carried[0]).sigmoid() * carried[2]).tanh()
        hidden = candidate + (given[1] + carried[1]).sigmoid() * (hidden - candidate)
        return hidden, hidden
