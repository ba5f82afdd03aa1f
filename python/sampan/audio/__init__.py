"""Sound files, spectral features and datasets."""

from sampan.audio import backends, datasets, features, functional
from sampan.audio.backends.wave_backend import info, load, save
from sampan.audio.functional.window import bartlett_window, blackman_window, hamming_window, hann_window, kaiser_window

__all__ = ["backends", "datasets", "features", "functional", "info", "load", "save"]
