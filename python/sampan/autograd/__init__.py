"""Gradients: the backward pass, grad mode and layers with a backward of their own."""

from sampan.autograd import tensor_methods
from sampan.autograd.backward_mode import backward, grad
from sampan.autograd.grad_mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from sampan.autograd.py_layer import PyLayer, PyLayerContext

Function = PyLayer

__all__ = ["Function", "PyLayer", "PyLayerContext", "backward"]
