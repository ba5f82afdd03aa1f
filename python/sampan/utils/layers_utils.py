"""Nested lists, tuples and dicts. As in Paddle, a dict's leaves are ordered by key."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

__all__ = ["flatten", "map_structure", "pack_sequence_as"]


def flatten(nest: Any) -> list[Any]:
    """The leaves of a structure."""
    if isinstance(nest, dict):
        nest = [nest[key] for key in sorted(nest)]
    return [leaf for part in nest for leaf in flatten(part)] if isinstance(nest, list | tuple) else [nest]


def _refill(nest: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(nest, dict):
        parts = {key: _refill(nest[key], leaves) for key in sorted(nest)}
        return type(nest)((key, parts[key]) for key in nest)
    if isinstance(nest, list | tuple):
        return getattr(type(nest), "_make", type(nest))([_refill(part, leaves) for part in nest])
    return next(leaves)


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any]) -> Any:
    """`structure` with its leaves replaced, in the order of `flatten`."""
    if (count := len(flatten(structure))) != len(flat_sequence):
        raise ValueError(f"pack_sequence_as: the structure has {count} leaves, but {len(flat_sequence)} were given")
    return _refill(structure, iter(flat_sequence))


def map_structure(func: Callable[..., Any], *structure: Any) -> Any:
    """Calls `func` on the matching leaves of the structures, and returns the results in the shape of the first."""
    columns = [flatten(nest) for nest in structure]
    if len(counts := set(map(len, columns))) != 1:
        raise ValueError(f"map_structure: the structures must match, but have {sorted(counts)} leaves")
    return _refill(structure[0], iter([func(*leaves) for leaves in zip(*columns)]))
