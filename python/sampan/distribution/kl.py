"""The Kullback-Leibler divergence, looked up by the classes of two distributions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from sampan._typing import Tensor
from sampan.distribution.distribution import Distribution

__all__ = ["kl_divergence", "register_kl"]

Rule = Callable[[Any, Any], Tensor]
Kind = TypeVar("Kind", bound=type[Distribution])

_RULES: dict[tuple[type, type], Rule] = {}


def register_kl(cls_p: type[Distribution], cls_q: type[Distribution]) -> Callable[[Rule], Rule]:
    """A decorator that makes a function of (p, q) the rule for these classes and their subclasses."""
    if not all(isinstance(kind, type) and issubclass(kind, Distribution) for kind in (cls_p, cls_q)):
        raise TypeError(f"register_kl: expected two subclasses of Distribution, got {cls_p!r} and {cls_q!r}")

    def register(rule: Rule) -> Rule:
        _RULES[cls_p, cls_q] = rule
        return rule

    return register


def own_kl(kind: Kind) -> Kind:
    """Makes the class's method the rule for two of its kind."""
    register_kl(kind, kind)(lambda p, q: p.kl_divergence(q))
    return kind


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """KL(p || q), by the rule that is nearest to the class of p, and then to that of q."""
    for left in type(p).__mro__:
        for right in type(q).__mro__:
            if (left, right) in _RULES:
                return _RULES[left, right](p, q)
    raise NotImplementedError(f"kl_divergence: no rule for {type(p).__name__} and {type(q).__name__}; see register_kl")
