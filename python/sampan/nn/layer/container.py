"""Layers that hold other layers or parameters."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from operator import index as as_index
from typing import Any

from sampan._decorators import keywords
from sampan.nn.layer.layers import Layer
from sampan.nn.parameter import Parameter

__all__ = ["LayerDict", "LayerList", "ParameterDict", "ParameterList", "Sequential"]


def _position(container: Any, index: int) -> int:
    size = len(container)
    if not -size <= as_index(index) < size:
        raise IndexError(f"{type(container).__name__}: index {index} is out of range for {size} items")
    return as_index(index) % size


def _renumber(container: Layer, layers: list[Layer]) -> None:
    container._sub_layers.clear()
    container._sub_layers.update((str(number), layer) for number, layer in enumerate(layers))


def _insert(container: Layer, index: int, layer: Layer) -> None:
    layers = list(container._sub_layers.values())
    if not isinstance(layer, Layer):
        raise TypeError(f"{type(container).__name__}.insert: expected a Layer, not {layer!r}")
    layers.insert(index if index == len(layers) else _position(container, index), layer)
    _renumber(container, layers)


def _pairs(items: Any) -> Iterable[tuple[str, Any]]:
    return items.items() if hasattr(items, "items") else items


class Sequential(Layer):
    """Runs layers in turn. Takes layers, `(name, layer)` pairs, or one dict of them."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            layers = tuple(layers[0].items())
        for number, item in enumerate(layers):
            if not isinstance(item, (tuple, list)):
                self.add_sublayer(str(number), item)
            elif len(item) == 2 and isinstance(item[0], str):
                self.add_sublayer(*item)
            else:
                raise TypeError(
                    "Sequential: expected layers or (name, layer) pairs; unpack a list as Sequential(*list)"
                )

    def _key(self, name: int | str) -> str:
        return name if isinstance(name, str) else list(self._sub_layers)[_position(self, name)]

    def __getitem__(self, name: int | str | slice) -> Any:
        if isinstance(name, slice):
            return type(self)(*list(self._sub_layers.values())[name])
        return self._sub_layers[self._key(name)]

    def __setitem__(self, name: int | str, layer: Layer) -> None:
        self.add_sublayer(self._key(name), layer)

    def __delitem__(self, name: int | str) -> None:
        del self._sub_layers[self._key(name)]

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[Layer]:
        return iter(self._sub_layers.values())

    def forward(self, input: Any) -> Any:
        for layer in self._sub_layers.values():
            input = layer(input)
        return input

    def append(self, module: Layer) -> Sequential:
        """Adds a layer at the end."""
        number = len(self)
        while str(number) in self._sub_layers:
            number += 1
        self.add_sublayer(str(number), module)
        return self

    def insert(self, index: int, module: Layer) -> Sequential:
        """Adds a layer before position `index`, and names all layers by their positions."""
        _insert(self, index, module)
        return self

    def extend(self, sequential: Iterable[Layer]) -> Sequential:
        """Adds layers at the end."""
        for layer in list(sequential):
            self.append(layer)
        return self


class LayerList(Layer):
    """A list of layers, registered under their positions."""

    @keywords(sublayers="modules")
    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        for number, layer in enumerate(() if sublayers is None else sublayers):
            self.add_sublayer(str(number), layer)

    def __getitem__(self, idx: int | slice) -> Any:
        if isinstance(idx, slice):
            return type(self)(list(self._sub_layers.values())[idx])
        return self._sub_layers[str(_position(self, idx))]

    def __setitem__(self, idx: int, sublayer: Layer) -> None:
        self.add_sublayer(str(_position(self, idx)), sublayer)

    def __delitem__(self, idx: int | slice) -> None:
        layers = list(self)
        del layers[idx if isinstance(idx, slice) else _position(self, idx)]
        _renumber(self, layers)

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[Layer]:
        return iter(self._sub_layers.values())

    def __add__(self, other: Iterable[Layer]) -> LayerList:
        return LayerList([*self, *other])

    def __iadd__(self, modules: Iterable[Layer]) -> LayerList:
        return self.extend(modules)

    @keywords(sublayer="module")
    def append(self, sublayer: Layer) -> LayerList:
        """Adds a layer at the end."""
        self.add_sublayer(str(len(self)), sublayer)
        return self

    @keywords(sublayer="module")
    def insert(self, index: int, sublayer: Layer) -> None:
        """Adds a layer before position `index`."""
        _insert(self, index, sublayer)

    @keywords(sublayers="modules")
    def extend(self, sublayers: Iterable[Layer]) -> LayerList:
        """Adds layers at the end."""
        for layer in list(sublayers):
            self.append(layer)
        return self

    def pop(self, key: int | slice) -> Any:
        """Removes a layer or a slice, and returns it."""
        removed = self[key]
        del self[key]
        return removed


class LayerDict(Layer):
    """An ordered dict of layers, registered under their keys."""

    @keywords(sublayers="modules")
    def __init__(self, sublayers: Any = None) -> None:
        super().__init__()
        if sublayers is not None:
            self.update(sublayers)

    def __getitem__(self, key: str) -> Any:
        return self._sub_layers[key]

    def __setitem__(self, key: str, sublayer: Layer) -> None:
        self.add_sublayer(key, sublayer)

    def __delitem__(self, key: str) -> None:
        del self._sub_layers[key]

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[str]:
        return iter(self._sub_layers)

    def __contains__(self, key: str) -> bool:
        return key in self._sub_layers

    def clear(self) -> None:
        """Removes all layers."""
        self._sub_layers.clear()

    def pop(self, key: str) -> Layer:
        """Removes a layer, and returns it."""
        return self._sub_layers.pop(key)

    def keys(self) -> KeysView[str]:
        """The names."""
        return self._sub_layers.keys()

    def items(self) -> ItemsView[str, Layer]:
        """The `(name, layer)` pairs."""
        return self._sub_layers.items()

    def values(self) -> ValuesView[Layer]:
        """The layers."""
        return self._sub_layers.values()

    @keywords(sublayers="modules")
    def update(self, sublayers: Any) -> None:
        """Adds the layers of a dict or of `(name, layer)` pairs."""
        for key, layer in _pairs(sublayers):
            self.add_sublayer(key, layer)


class ParameterList(Layer):
    """A list of parameters, registered under their positions."""

    def __init__(self, parameters: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        for parameter in () if parameters is None else parameters:
            self.append(parameter)

    def __getitem__(self, idx: int) -> Parameter:
        return self._parameters[str(_position(self, idx))]

    def __setitem__(self, idx: int, param: Parameter) -> None:
        self.add_parameter(str(_position(self, idx)), param)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self._parameters.values())

    def append(self, parameter: Parameter) -> ParameterList:
        """Adds a parameter at the end."""
        self.add_parameter(str(len(self)), parameter)
        return self


class ParameterDict(Layer):
    """An ordered dict of parameters, registered under their keys."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        if parameters is not None:
            self.update(parameters)

    def __getitem__(self, key: str) -> Parameter:
        return self._parameters[key]

    def __setitem__(self, key: str, param: Parameter) -> None:
        self.add_parameter(key, param)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[str]:
        return iter(self._parameters)

    def update(self, parameters: Any) -> None:
        """Adds the parameters of a dict or of `(name, parameter)` pairs."""
        for key, parameter in _pairs(parameters._parameters if isinstance(parameters, ParameterDict) else parameters):
            self.add_parameter(key, parameter)
