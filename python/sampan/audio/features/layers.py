"""Each layer takes waveforms [N, time] or [time], and gives [N, features, frames] or [features, frames]."""

from __future__ import annotations

from typing import Any

import sampan
import sampan.nn as nn
from sampan._C import Tensor
from sampan._typing import DTypeLike
from sampan.audio.functional import compute_fbank_matrix, create_dct, get_window, power_to_db
from sampan.framework.mode import outside_autocast


class Spectrogram(nn.Layer):
    """The magnitudes of a short-time Fourier transform, raised to `power`."""

    def __init__(
        self,
        n_fft: int = 512,
        hop_length: int | None = 512,
        win_length: int | None = None,
        window: str | tuple[Any, ...] = "hann",
        power: float = 1.0,
        center: bool = True,
        pad_mode: str = "reflect",
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__()
        if not power > 0:
            raise ValueError(f"Spectrogram: power is {power}; it must be positive")
        self.power = power
        self._framing = (n_fft, hop_length, win_length or n_fft)
        self._edges = (center, pad_mode)
        self.register_buffer("fft_window", get_window(window, win_length or n_fft, dtype=dtype))

    def forward(self, x: Tensor) -> Tensor:
        spectrum = sampan.signal.stft(x, *self._framing, self.fft_window, *self._edges)
        return spectrum.real().square() + spectrum.imag().square() if self.power == 2 else spectrum.abs() ** self.power


class MelSpectrogram(nn.Layer):
    """A `Spectrogram` through the filters of `compute_fbank_matrix`."""

    def __init__(
        self,
        sr: int = 22050,
        n_fft: int = 2048,
        hop_length: int | None = 512,
        win_length: int | None = None,
        window: str | tuple[Any, ...] = "hann",
        power: float = 2.0,
        center: bool = True,
        pad_mode: str = "reflect",
        n_mels: int = 64,
        f_min: float = 50.0,
        f_max: float | None = None,
        htk: bool = False,
        norm: str | float | None = "slaney",
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__()
        self._spectrogram = Spectrogram(n_fft, hop_length, win_length, window, power, center, pad_mode, dtype)
        self.n_mels, self.f_min, self.f_max, self.htk, self.norm = n_mels, f_min, f_max, htk, norm
        highest = sr // 2 if f_max is None else f_max
        self.register_buffer("fbank_matrix", compute_fbank_matrix(sr, n_fft, n_mels, f_min, highest, htk, norm, dtype))

    @outside_autocast
    def forward(self, x: Tensor) -> Tensor:
        return self.fbank_matrix @ self._spectrogram(x)


class LogMelSpectrogram(nn.Layer):
    """A `MelSpectrogram` through `power_to_db`."""

    def __init__(
        self,
        sr: int = 22050,
        n_fft: int = 512,
        hop_length: int | None = None,
        win_length: int | None = None,
        window: str | tuple[Any, ...] = "hann",
        power: float = 2.0,
        center: bool = True,
        pad_mode: str = "reflect",
        n_mels: int = 64,
        f_min: float = 50.0,
        f_max: float | None = None,
        htk: bool = False,
        norm: str | float | None = "slaney",
        ref_value: float = 1.0,
        amin: float = 1e-10,
        top_db: float | None = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__()
        framing = (n_fft, hop_length, win_length, window, power, center, pad_mode)
        self._melspectrogram = MelSpectrogram(sr, *framing, n_mels, f_min, f_max, htk, norm, dtype)
        self.ref_value, self.amin, self.top_db = ref_value, amin, top_db

    def forward(self, x: Tensor) -> Tensor:
        return power_to_db(self._melspectrogram(x), self.ref_value, self.amin, self.top_db)


class MFCC(nn.Layer):
    """The first `n_mfcc` cosine coefficients of each frame of a `LogMelSpectrogram`."""

    def __init__(
        self,
        sr: int = 22050,
        n_mfcc: int = 40,
        n_fft: int = 512,
        hop_length: int | None = None,
        win_length: int | None = None,
        window: str | tuple[Any, ...] = "hann",
        power: float = 2.0,
        center: bool = True,
        pad_mode: str = "reflect",
        n_mels: int = 64,
        f_min: float = 50.0,
        f_max: float | None = None,
        htk: bool = False,
        norm: str | float | None = "slaney",
        ref_value: float = 1.0,
        amin: float = 1e-10,
        top_db: float | None = None,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__()
        if n_mfcc > n_mels:
            raise ValueError(f"MFCC: n_mfcc is {n_mfcc}; it must be at most n_mels ({n_mels})")
        framing = (n_fft, hop_length, win_length, window, power, center, pad_mode)
        filters = (n_mels, f_min, f_max, htk, norm)
        self._log_melspectrogram = LogMelSpectrogram(sr, *framing, *filters, ref_value, amin, top_db, dtype)
        self.register_buffer("dct_matrix", create_dct(n_mfcc, n_mels, dtype=dtype))

    @outside_autocast
    def forward(self, x: Tensor) -> Tensor:
        return sampan.matmul(self.dct_matrix, self._log_melspectrogram(x), transpose_x=True)
