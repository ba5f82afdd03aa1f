"""Exporting functions and layers as model files, and loading those files."""

from sampan.jit.export import save
from sampan.jit.static_function import StaticFunction, enable_to_static, ignore_module, not_to_static, to_static
from sampan.jit.translated_layer import TranslatedLayer, load

__all__ = ["TranslatedLayer", "enable_to_static", "ignore_module", "load", "not_to_static", "save", "to_static"]
