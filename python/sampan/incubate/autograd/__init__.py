"""Derivatives of functions: products with the Jacobian from either side, Jacobians and Hessians."""

from sampan.incubate.autograd.functional import Hessian, Jacobian, jvp, vjp
from sampan.incubate.autograd.primapi import disable_prim, enable_prim, forward_grad, grad, prim_enabled

__all__ = ["Hessian", "Jacobian", "disable_prim", "enable_prim", "forward_grad", "grad", "jvp", "vjp"]
