"""Gradients: the backward pass, grad mode and layers with a backward of their own."""

from sampan.autograd import tensor_methods
from sampan.autograd.autograd import hessian, jacobian
from sampan.autograd.backward_mode import backward, grad
from sampan.autograd.grad_mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from sampan.autograd.py_layer import PyLayer, PyLayerContext
from sampan.autograd.saved_tensors_hooks import saved_tensors_hooks

Function = PyLayer

__all__ = ["Function", "PyLayer", "PyLayerContext", "backward", "hessian", "jacobian", "saved_tensors_hooks"]
