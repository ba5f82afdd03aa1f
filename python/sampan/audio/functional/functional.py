"""The mel scale, filter banks and decibels. Tables are computed in float64 and rounded once."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import sampan
from sampan._C import Tensor
from sampan._errors import explained
from sampan._typing import DTypeLike

# Slaney's scale is linear up to a knee, and then gains 27 mels for each factor of 6.4.
_KNEE_HZ, _KNEE_MEL, _LOG_STEP = 1000.0, 15.0, math.log(6.4) / 27


def _library(value: Any) -> Any:
    return sampan if isinstance(value, Tensor) else np


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def hz_to_mel(freq: Any, htk: bool = False) -> Any:
    """A number or a tensor of frequencies in mels: Slaney's, or those of HTK."""
    lib = _library(freq)
    if htk:
        return _plain(2595 / math.log(10) * lib.log1p(freq / 700))
    above = lib.log(lib.clip(freq / _KNEE_HZ, 1, None)) / _LOG_STEP
    return _plain(lib.where(freq > _KNEE_HZ, _KNEE_MEL + above, freq / _KNEE_HZ * _KNEE_MEL) + 0)


def mel_to_hz(mel: Any, htk: bool = False) -> Any:
    """The inverse of `hz_to_mel`."""
    lib = _library(mel)
    if htk:
        return _plain(700 * lib.expm1(mel * (math.log(10) / 2595)))
    return _plain(_KNEE_HZ * lib.where(mel > _KNEE_MEL, lib.exp((mel - _KNEE_MEL) * _LOG_STEP), mel / _KNEE_MEL))


def _bins(rate: int, n_fft: int) -> np.ndarray:
    """They end at half the rate even for an odd length: Paddle's models were trained on such features."""
    return np.linspace(0, rate / 2, n_fft // 2 + 1)


def _mel_spaced(count: int, low: float, high: float, htk: bool) -> np.ndarray:
    return mel_to_hz(np.linspace(hz_to_mel(float(low), htk), hz_to_mel(float(high), htk), count), htk)


@explained
def mel_frequencies(
    n_mels: int = 64, f_min: float = 0.0, f_max: float = 11025.0, htk: bool = False, dtype: DTypeLike = "float32"
) -> Tensor:
    """Frequencies in hertz that are evenly spaced in mels."""
    return sampan.to_tensor(_mel_spaced(n_mels, f_min, f_max, htk), dtype)


@explained
def fft_frequencies(sr: int, n_fft: int, dtype: DTypeLike = "float32") -> Tensor:
    """The frequencies in hertz of the bins of a real FFT."""
    if n_fft < 1:
        raise ValueError(f"n_fft is {n_fft}; it must be positive")
    return sampan.to_tensor(_bins(sr, n_fft), dtype)


@explained
def compute_fbank_matrix(
    sr: int,
    n_fft: int,
    n_mels: int = 64,
    f_min: float = 0.0,
    f_max: float | None = None,
    htk: bool = False,
    norm: str | float | None = "slaney",
    dtype: DTypeLike = "float32",
) -> Tensor:
    """Triangular filters [n_mels, bins]. `norm` gives each unit area ("slaney"), a unit p-norm, or a unit peak."""
    f_max = sr / 2 if f_max is None else f_max
    if not f_min < f_max or n_mels < 1 or n_fft < 1:
        raise ValueError(f"cannot make {n_mels} filters of an FFT of {n_fft} from {f_min} to {f_max} Hz")
    if isinstance(norm, str) and norm != "slaney":
        raise ValueError(f"norm is {norm!r}; it must be 'slaney', a number or None")
    bins, edges = _bins(sr, n_fft), _mel_spaced(n_mels + 2, f_min, f_max, htk)
    filters = np.array([np.interp(bins, edges[i : i + 3], [0, 1, 0]) for i in range(n_mels)])
    if isinstance(norm, str):
        filters *= 2 / (edges[2:] - edges[:-2])[:, None]
    elif norm is not None:
        filters /= np.maximum(np.linalg.norm(filters, norm, axis=1, keepdims=True), 1e-12)
    return sampan.to_tensor(filters, dtype)


@explained
def power_to_db(spect: Tensor, ref_value: float = 1.0, amin: float = 1e-10, top_db: float | None = 80.0) -> Tensor:
    """Powers, taken as `amin` at least, in decibels above `ref_value`. None is more than `top_db` below the peak."""
    if amin <= 0 or ref_value <= 0 or (top_db is not None and top_db < 0):
        raise ValueError(
            f"amin ({amin}) and ref_value ({ref_value}) must be positive, and top_db ({top_db}) not negative"
        )
    decibels = 10 * (spect.clip(amin).log10() - math.log10(max(ref_value, amin)))
    surely_empty = any((size == 0) is True for size in spect.shape)
    return decibels if top_db is None or surely_empty else sampan.maximum(decibels, decibels.max() - top_db)


@explained
def create_dct(n_mfcc: int, n_mels: int, norm: str | None = "ortho", dtype: DTypeLike = "float32") -> Tensor:
    """The first `n_mfcc` columns of the matrix of a DCT-II of length `n_mels`."""
    if norm not in (None, "ortho"):
        raise ValueError(f"norm is {norm!r}; it must be 'ortho' or None")
    orders = np.arange(n_mfcc)
    gains = 2 if norm is None else np.sqrt(np.where(orders == 0, 1, 2) / n_mels)
    return sampan.to_tensor(gains * np.cos(np.outer(np.arange(n_mels) + 0.5, orders) * (np.pi / n_mels)), dtype)
