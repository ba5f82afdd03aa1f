"""The reader and writer of sound files. There is one, for WAV files of integer samples."""

from sampan.audio.backends import wave_backend

__all__ = ["get_current_backend", "list_available_backends", "set_backend"]


def get_current_backend() -> str:
    """The name of the backend in use."""
    return "wave_backend"


def list_available_backends() -> list[str]:
    """The names that `set_backend` takes."""
    return [get_current_backend()]


def set_backend(backend_name: str) -> None:
    """Selects a backend by name."""
    if backend_name not in list_available_backends():
        raise NotImplementedError(f"set_backend: there is no {backend_name!r}; the only backend is 'wave_backend'")
